add_subdirectory(backend)
add_subdirectory(classics)
add_subdirectory(evp)
add_subdirectory(tls)

set(tools ${PROJECT_SOURCE_DIR}/provider/tools)
og_add_test(bench_judging
    SOURCES judging_test.c backend/pool.c ${tools}/bench/keys.c ${tools}/bench/options.c)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

og_add_pytest(bench ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py
    ${CMAKE_CURRENT_SOURCE_DIR}/test_classics.py)
# It measures memory for the whole GPU, where other tests' services would come and go.
set_tests_properties(bench PROPERTIES RUN_SERIAL ON)
