target_link_libraries(og_test_support PUBLIC og_status_views)

add_library(og_service_rig STATIC fake_backend.c peer.c rig.c)
target_link_libraries(og_service_rig PUBLIC og_service og_test_support)

foreach(subject connections core_demand cores device keys process release requests scaling sharing
        timed_sleep tool)
    og_add_test(service_${subject} SOURCES ${subject}_test.c LIBRARIES og_service_rig)
endforeach()
target_link_libraries(service_release_test PRIVATE og_client)
target_link_libraries(service_tool_test PRIVATE og_client)
add_dependencies(service_process_test ossl-gpud)
add_dependencies(service_tool_test ossl-gpu)

add_executable(service_load load.c)
target_link_libraries(service_load PRIVATE og_relay_rig)

# What `scripts/test --threads` builds.
get_property(service_tests DIRECTORY PROPERTY BUILDSYSTEM_TARGETS)
get_property(client_tests DIRECTORY ../client PROPERTY BUILDSYSTEM_TARGETS)
add_custom_target(thread_tests)
add_dependencies(thread_tests ${client_tests} ${service_tests})
