add_executable(backend_bench backend_bench.c pipeline.c pool.c)
target_link_libraries(backend_bench PRIVATE og_test_support og_kernels)

add_executable(overhead_bench overhead_bench.c)
target_link_libraries(overhead_bench PRIVATE og_provider_harness)

add_executable(signers_bench signers_bench.c)
target_link_libraries(signers_bench PRIVATE og_provider_harness)

add_executable(batch_bench batch_bench.c)
target_link_libraries(batch_bench PRIVATE og_test_support osslgpu)

add_executable(aes_bench aes_bench.c pool.c)
target_link_libraries(aes_bench PRIVATE og_aes_rig og_kernels Threads::Threads)
if(TARGET osslgpu_cuda)
    find_package(CUDAToolkit REQUIRED)
    add_executable(aes_library_bench aes_library_bench.c)
    target_link_libraries(aes_library_bench PRIVATE og_aes_rig osslgpu_cuda CUDA::cudart_static)
endif()

if(OPENCL_INCLUDE_DIR)
    add_executable(opencl_aes_bench opencl_aes_bench.c)
    target_link_libraries(opencl_aes_bench PRIVATE og_aes_rig og_kernels)
    target_include_directories(opencl_aes_bench SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
    add_test(NAME opencl_aes_bench COMMAND opencl_aes_bench)
    set_tests_properties(opencl_aes_bench PROPERTIES LABELS c SKIP_RETURN_CODE 77 TIMEOUT 900
        ENVIRONMENT LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/pocl.supp)
endif()

add_subdirectory(classics)
add_subdirectory(tls)

set(tools ${PROJECT_SOURCE_DIR}/provider/tools)
og_add_test(bench_judging
    SOURCES judging_test.c pool.c ${tools}/bench/keys.c ${tools}/bench/options.c)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

og_add_pytest(bench ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py
    ${CMAKE_CURRENT_SOURCE_DIR}/classics/test_classics.py)
# It measures memory for the whole GPU, where other tests' services would come and go.
set_tests_properties(bench PROPERTIES RUN_SERIAL ON)
