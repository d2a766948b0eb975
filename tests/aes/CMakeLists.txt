add_library(og_aes_host_rig STATIC fake_aes.c twin.c)
target_link_libraries(og_aes_host_rig PUBLIC og_provider_harness og_service_rig)

foreach(subject buffers cipher requests stream_faults)
    og_add_test(aes_${subject} SOURCES ${subject}_test.c LIBRARIES og_aes_host_rig)
    # As for the provider's tests.
    set_tests_properties(aes_${subject} PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
endforeach()
target_link_libraries(aes_buffers_test PRIVATE osslgpu)
og_add_test(aes_xor SOURCES xor_test.c LIBRARIES og_client)
