add_library(og_provider_harness STATIC harness.c operation.c transcript.c vector_file.c)
target_link_libraries(og_provider_harness PUBLIC og_test_support)
add_dependencies(og_provider_harness gpu ossl-gpud)

foreach(suite callers differential key_calls keys loading neighbours start vectors)
    og_add_test(provider_${suite} SOURCES ${suite}_test.c LIBRARIES og_provider_harness)
    # GCC 12's leak checker misreads a loaded module's thread-local data at some addresses, and dies.
    set_tests_properties(provider_${suite} PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
endforeach()
target_sources(provider_neighbours_test PRIVATE mock_token.c)
og_add_test(provider_default_check SOURCES default_check_test.c LIBRARIES og_provider)
