# Plain C++, so the tests can model the kernels on a machine without the toolkit.
add_library(og_cuda_setup STATIC
    runtime/admission.cpp rns/keyed_tables.cpp rns/basis.cpp rns/bounds.cpp rns/key.cpp
    rns/tables.cpp)
target_link_libraries(og_cuda_setup PUBLIC og_kernels_common)

if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(STATUS "Building without the CUDA backend")
    return()
endif()
find_package(CUDAToolkit REQUIRED)

# Machine code runs on the later cards of its generation. Any others compile the PTX as they start.
set(fewest_cards -gencode=arch=compute_80,code=[sm_80,compute_80])
set(any_card ${fewest_cards})
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
    set(any_card -gencode=arch=compute_80,code=[sm_80,sm_100,sm_120,compute_80] --threads=0)
endif()
# Each architecture costs the RSA kernels about a minute, which a build with tests saves.
option(OSSL_GPU_TEST_ALL_CARDS "Compile RSA for Blackwell cards in a build with tests too" OFF)
set(rsa_cards ${any_card})
if(OSSL_GPU_TESTS AND NOT OSSL_GPU_TEST_ALL_CARDS)
    set(rsa_cards ${fewest_cards})
endif()
set(hopper -gencode=arch=compute_90a,code=sm_90a)

add_library(og_cuda STATIC
    aes/batch.cu aes/slot.cpp runtime/backend.cpp runtime/device.cpp runtime/key_store.cpp
    private_rsa/size_class.cpp runtime/slot.cpp
    runtime/key_copy.cu runtime/ping.cu private_rsa/hopper.cu private_rsa/keyed.cu
    private_rsa/portable.cu private_rsa/quick.cu
    public_rsa/launch.cu)
add_library(osslgpu_cuda SHARED aes/library.cu)
set_target_properties(og_cuda osslgpu_cuda PROPERTIES
    CUDA_ARCHITECTURES OFF CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
set_source_files_properties(aes/batch.cu aes/library.cu runtime/key_copy.cu runtime/ping.cu
    PROPERTIES COMPILE_OPTIONS "${any_card}")
set_source_files_properties(private_rsa/keyed.cu private_rsa/portable.cu private_rsa/quick.cu
    public_rsa/launch.cu
    PROPERTIES COMPILE_OPTIONS "${rsa_cards}")
set_property(SOURCE aes/batch.cu aes/library.cu APPEND
    PROPERTY COMPILE_OPTIONS -Xptxas=--warn-on-local-memory-usage)
set(nvcc_options ${hopper} -Xfatbin=-compress-all -Xcompiler=-Wall,-Wextra)
if(OSSL_GPU_WERROR)
    list(APPEND nvcc_options -Werror=all-warnings)
endif()
target_compile_options(og_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${nvcc_options}>")
target_link_libraries(og_cuda PUBLIC og_cuda_setup CUDA::cudart_static ${CMAKE_DL_LIBS})

target_compile_definitions(og_kernels PRIVATE OG_HAVE_CUDA)
target_link_libraries(og_kernels PRIVATE og_cuda)

set_target_properties(osslgpu_cuda PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    PUBLIC_HEADER ${PROJECT_SOURCE_DIR}/kernels/osslgpu_cuda.h
    CUDA_VISIBILITY_PRESET hidden)
target_compile_options(osslgpu_cuda PRIVATE ${nvcc_options})
target_include_directories(osslgpu_cuda INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# The static runtime inside stays apart from the caller's own.
target_link_options(osslgpu_cuda PRIVATE LINKER:--exclude-libs,ALL)
