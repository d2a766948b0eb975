cmake_minimum_required(VERSION 3.22)
project(ossl-gpu VERSION 0.1.0 LANGUAGES C CXX)

option(OSSL_GPU_CUDA "Build the CUDA backend when the CUDA Toolkit is found" ON)
option(OSSL_GPU_TESTS "Build the tests and benchmarks (needs CUnit)" OFF)
option(OSSL_GPU_WERROR "Treat compiler warnings as errors" OFF)
set(OSSL_GPU_SANITIZE "" CACHE STRING "Sanitizers for host code, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(OSSL_GPU_CUDA)
    include(kernels/cuda/find_toolkit.cmake)
endif()

include(GNUInstallDirs)
find_package(OpenSSL 3.0 REQUIRED)
find_package(Threads REQUIRED)

# The RSA_METHOD hooks are deprecated in OpenSSL 3 but public; the API level declares them.
add_compile_definitions(_GNU_SOURCE OPENSSL_API_COMPAT=10101 OG_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/provider)

set(host_options -Wall -Wextra -Wshadow -Wformat=2 -fstack-protector-strong)
if(OSSL_GPU_WERROR)
    list(APPEND host_options -Werror)
endif()
if(OSSL_GPU_SANITIZE)
    # Instrumented code is very slow to compile at -O3, and reports need only the line tables.
    list(APPEND host_options -O1 -g1 -fno-omit-frame-pointer -UNDEBUG)
    list(APPEND host_options -fsanitize=${OSSL_GPU_SANITIZE} -fno-sanitize-recover=all)
    add_link_options(-fsanitize=${OSSL_GPU_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_options}>")
add_link_options(LINKER:-z,relro,-z,now)

add_subdirectory(kernels)
add_subdirectory(provider/base)
add_subdirectory(provider/protocol)
add_subdirectory(provider/client)
add_subdirectory(provider/library)
add_subdirectory(provider/service)
add_subdirectory(provider/openssl)
add_subdirectory(provider/tools)
add_subdirectory(provider/nginx)

include(conf/packaging/install.cmake)

if(OSSL_GPU_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
