add_library(og_client_rig STATIC
    fake_service.c filter.c rig.c ${PROJECT_SOURCE_DIR}/provider/openssl/rsa/async_pause.c)
target_link_libraries(og_client_rig PUBLIC og_client og_test_support)

foreach(name settings route route_server faults host fork sandbox async device autostart)
    og_add_test(client_${name} SOURCES ${name}_test.c LIBRARIES og_client_rig)
endforeach()
add_dependencies(client_device_test ossl-gpud)
add_dependencies(client_autostart_test ossl-gpud)
