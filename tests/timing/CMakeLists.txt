og_add_test(timing_welch SOURCES welch_test.c welch.c LIBRARIES m)

add_executable(timing_check aes_times.c check.c decryption_times.c rsa_times.c welch.c)
target_link_libraries(timing_check PRIVATE og_aes_rig og_provider_harness og_workload m)
add_executable(timing_launches launches.c)
target_link_libraries(timing_launches PRIVATE og_aes_rig og_workload)

if(NOT OSSL_GPU_SANITIZE)
    og_add_pytest(timing_tools ${CMAKE_CURRENT_SOURCE_DIR}/test_timing.py)
endif()
