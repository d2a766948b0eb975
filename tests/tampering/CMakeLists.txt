# Whatever links this gets kernels that go wrong on request. None of it is installed.
add_library(og_tampered_kernels INTERFACE)
target_link_libraries(og_tampered_kernels INTERFACE og_kernels)

if(OPENCL_INCLUDE_DIR)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tags.h)
    file(READ tags.h digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    file(CONFIGURE OUTPUT tags.inc CONTENT "${bytes}\n")
    add_library(og_tampered_opencl OBJECT opencl_kernels.c)
    target_include_directories(og_tampered_opencl SYSTEM PRIVATE
        ${OPENCL_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
    target_sources(og_tampered_kernels INTERFACE $<TARGET_OBJECTS:og_tampered_opencl>)
    target_link_options(og_tampered_kernels INTERFACE LINKER:--wrap=og_cl_program_build)
endif()
if(TARGET og_cuda)
    add_library(og_tampered_cuda OBJECT cuda_kernels.cu)
    # Only PTX, which spares the build: the card's driver compiles it.
    set_target_properties(og_tampered_cuda PROPERTIES CUDA_ARCHITECTURES 80-virtual CUDA_STANDARD 17)
    target_sources(og_tampered_kernels INTERFACE $<TARGET_OBJECTS:og_tampered_cuda>)
endif()

add_executable(tampered_gpud ${PROJECT_SOURCE_DIR}/provider/service/main.c)
target_link_libraries(tampered_gpud PRIVATE og_service og_tampered_kernels)

add_executable(tampered_backend_test backend_test.c)
target_link_libraries(tampered_backend_test PRIVATE og_aes_rig og_workload og_tampered_kernels)
if(OPENCL_INCLUDE_DIR)
    target_sources(tampered_backend_test PRIVATE uploads.c)
    target_include_directories(tampered_backend_test SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
    target_link_options(tampered_backend_test PRIVATE LINKER:--wrap=og_cl_queue_copy_in)
endif()
foreach(backend cuda opencl)
    add_test(NAME tampered_${backend} COMMAND tampered_backend_test ${backend})
endforeach()
set_tests_properties(tampered_cuda tampered_opencl PROPERTIES
    LABELS c SKIP_RETURN_CODE 77 TIMEOUT 900
    ENVIRONMENT LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/pocl.supp)

og_add_test(tampered_callers SOURCES callers_test.c LIBRARIES og_aes_rig og_callers osslgpu)
add_dependencies(tampered_callers_test tampered_gpud)
# As for the provider's tests. PoCL compiles the kernels for one test, and the other finds them.
set_tests_properties(tampered_callers PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
set_tests_properties(tampered_callers tampered_opencl PROPERTIES RESOURCE_LOCK tampered_kernels)
