og_add_test(classics_model SOURCES variants_test.cpp LIBRARIES og_aes_rig og_kernels_common og_simt)

# figures.py builds the rest when an experiment needs it, but for the key set that its test uses.
add_executable(classics_key_set EXCLUDE_FROM_ALL key_set.c)
target_link_libraries(classics_key_set PRIVATE og_test_support)
foreach(bits 2048 3072 4096 6144 8192)
    add_custom_command(OUTPUT private-${bits}.pem public-${bits}.pem
        COMMAND classics_key_set ${bits} private-${bits}.pem public-${bits}.pem)
    add_custom_target(classics_keys_${bits} DEPENDS private-${bits}.pem public-${bits}.pem)
endforeach()
set_target_properties(classics_keys_2048 PROPERTIES EXCLUDE_FROM_ALL FALSE)

if(TARGET osslgpu_cuda)
    add_executable(classics_variants EXCLUDE_FROM_ALL variants.cu)
    set_target_properties(classics_variants PROPERTIES
        CUDA_ARCHITECTURES "80-virtual;90-real" CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
    target_compile_options(classics_variants PRIVATE -Xptxas=--warn-on-local-memory-usage)
    target_link_libraries(classics_variants PRIVATE og_aes_rig og_kernels_common osslgpu_cuda)
endif()
