# Plain C++, so the tests can model the kernels on a machine without the toolkit.
add_library(og_cuda_setup STATIC admission.cpp rns_basis.cpp rns_bounds.cpp rns_key.cpp rns_tables.cpp)
target_link_libraries(og_cuda_setup PUBLIC og_kernels_common)

if(NOT CMAKE_CUDA_COMPILER OR NOT OSSL_GPU_CUDA)
    message(STATUS "CUDA Toolkit not found or not wanted: building without the CUDA backend")
    return()
endif()
find_package(CUDAToolkit REQUIRED)

# Machine code for sm_80 also runs on sm_86 and sm_89; later cards compile the PTX when they start.
set(any_card -gencode=arch=compute_80,code=[sm_80,compute_80])
set(hopper -gencode=arch=compute_90a,code=sm_90a)

add_library(og_cuda STATIC
    backend.cpp device.cpp key_store.cpp private_class.cpp slot.cpp
    private_hopper.cu private_portable.cu private_quick.cu rsa_public.cu)
set_target_properties(og_cuda PROPERTIES
    CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
set_source_files_properties(private_portable.cu private_quick.cu rsa_public.cu
    PROPERTIES COMPILE_OPTIONS "${any_card}")
set(nvcc_options ${hopper} -Xfatbin=-compress-all -Xcompiler=-Wall,-Wextra)
if(OSSL_GPU_WERROR)
    list(APPEND nvcc_options -Werror=all-warnings)
endif()
target_compile_options(og_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_link_libraries(og_cuda PUBLIC og_cuda_setup CUDA::cudart_static)

target_compile_definitions(og_kernels PRIVATE OG_HAVE_CUDA)
target_link_libraries(og_kernels PRIVATE og_cuda)
