add_executable(evp_bench batch.c evp_bench.c overhead.c signers.c)
target_link_libraries(evp_bench PRIVATE og_provider_harness osslgpu)
