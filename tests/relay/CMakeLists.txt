add_executable(fake_gpud fake_gpud.c ${PROJECT_SOURCE_DIR}/provider/service/main.c)
target_link_libraries(fake_gpud PRIVATE og_service_rig)
target_link_options(fake_gpud PRIVATE LINKER:--wrap=og_service_run)

add_library(og_relay_rig STATIC bare_relay.c certificates.c node.c proxy.c)
target_link_libraries(og_relay_rig PUBLIC og_service_rig)
add_dependencies(og_relay_rig fake_gpud)

add_executable(delay_proxy delay_proxy.c)
target_link_libraries(delay_proxy PRIVATE og_relay_rig)

og_add_test(relay_channel SOURCES channel_test.c LIBRARIES og_relay_rig)
og_add_test(relay_gateway SOURCES gateway_test.c LIBRARIES og_relay_rig)
og_add_test(relay_upstreams SOURCES upstreams_test.c ../faults/search.c LIBRARIES og_relay_rig)
add_dependencies(thread_tests relay_channel_test relay_gateway_test relay_upstreams_test)

# A sanitizer's own memory would be measured, and the system's openssl cannot load such a module.
if(OSSL_GPU_SANITIZE)
    return()
endif()
og_add_test(relay_scaling SOURCES scaling_test.c LIBRARIES og_relay_rig)
og_add_pytest(relay_programs ${CMAKE_CURRENT_SOURCE_DIR}/test_relay.py)
