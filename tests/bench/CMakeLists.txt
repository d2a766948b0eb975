add_executable(backend_bench backend_bench.c pipeline.c pool.c)
target_link_libraries(backend_bench PRIVATE og_test_support og_kernels)
