add_library(og_kernels_common STATIC
    common/aes.c common/constant_time.c common/montgomery.c common/rsa_key.c common/secret_memory.c)

add_library(og_kernels STATIC backend.c)
target_link_libraries(og_kernels PUBLIC og_kernels_common)
target_compile_definitions(og_kernels PRIVATE OG_WHY_NO_CUDA="${why_no_cuda}")

# Each adds itself to og_kernels where it can be built, and says so where it cannot.
add_subdirectory(cuda)
add_subdirectory(opencl)
