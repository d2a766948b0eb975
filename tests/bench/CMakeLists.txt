add_executable(backend_bench backend_aes.c backend_bench.c pipeline.c pool.c)
target_link_libraries(backend_bench PRIVATE og_aes_rig og_kernels)
if(TARGET osslgpu_cuda)
    find_package(CUDAToolkit REQUIRED)
    # The library's own objects, so that the program can be copied to another machine by itself.
    target_sources(backend_bench PRIVATE backend_aes_cuda.c $<TARGET_OBJECTS:osslgpu_cuda>)
    add_dependencies(backend_bench osslgpu_cuda)
    target_link_libraries(backend_bench PRIVATE CUDA::cudart_static)
    target_compile_definitions(backend_bench PRIVATE OG_BENCH_CUDA)
endif()
if(OPENCL_INCLUDE_DIR)
    target_sources(backend_bench PRIVATE backend_aes_opencl.c)
    target_include_directories(backend_bench SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
    target_compile_definitions(backend_bench PRIVATE OG_BENCH_OPENCL)
endif()

add_subdirectory(classics)
add_subdirectory(evp)
add_subdirectory(tls)

set(tools ${PROJECT_SOURCE_DIR}/provider/tools)
og_add_test(bench_judging
    SOURCES judging_test.c pool.c ${tools}/bench/keys.c ${tools}/bench/options.c)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

og_add_pytest(bench ${CMAKE_CURRENT_SOURCE_DIR}/test_bench.py
    ${CMAKE_CURRENT_SOURCE_DIR}/test_classics.py)
# It measures memory for the whole GPU, where other tests' services would come and go.
set_tests_properties(bench PROPERTIES RUN_SERIAL ON)
