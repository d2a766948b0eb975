add_library(og_kernel_oracle STATIC oracle.c)
target_link_libraries(og_kernel_oracle PUBLIC og_test_support og_kernels_common)
add_library(og_aes_rig STATIC aes_rig.c)
target_link_libraries(og_aes_rig PUBLIC og_test_support)

og_add_test(kernels_common SOURCES common_test.c LIBRARIES og_kernel_oracle)
og_add_test(opencl_chacha SOURCES opencl_chacha_test.c)
og_add_test(public_model SOURCES public_model_test.cpp LIBRARIES og_kernel_oracle og_simt)

add_executable(backend_test
    backend_test.c backend_aes.c backend_guards.c backend_results.c workload.c)
target_link_libraries(backend_test PRIVATE og_aes_rig og_kernel_oracle og_kernels Threads::Threads)
add_test(NAME backend_cuda COMMAND backend_test cuda)
# On Hopper this runs the large-batch kernels that other cards use.
add_test(NAME backend_cuda_portable COMMAND backend_test cuda)
set_tests_properties(backend_cuda_portable PROPERTIES ENVIRONMENT OSSL_GPU_CUDA_PORTABLE=1)
add_test(NAME backend_opencl COMMAND backend_test opencl)
add_test(NAME backend_opencl_narrow COMMAND backend_test opencl)
set_tests_properties(backend_opencl_narrow PROPERTIES
    ENVIRONMENT "OSSL_GPU_OPENCL_KERNELS=cpu32;OSSL_GPU_TEST_ONLY=odd_sizes")
set(registered backend_cuda backend_cuda_portable backend_opencl backend_opencl_narrow)
if(OPENCL_INCLUDE_DIR)
    foreach(name opencl_cache opencl_team)
        og_add_test(${name} SOURCES ${name}_test.c LIBRARIES og_kernel_oracle og_kernels)
        target_include_directories(${name}_test SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
        list(APPEND registered ${name})
    endforeach()
endif()
set_property(TEST ${registered} APPEND PROPERTY
    ENVIRONMENT LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/support/pocl.supp)

find_program(VALGRIND_PROGRAM valgrind)
find_path(VALGRIND_INCLUDE_DIR valgrind/memcheck.h)
if(VALGRIND_PROGRAM AND VALGRIND_INCLUDE_DIR AND NOT OSSL_GPU_SANITIZE)
    add_executable(constant_time_test constant_time_test.c)
    target_link_libraries(constant_time_test PRIVATE og_test_support og_kernels_common)
    add_executable(key_setup_time_test key_setup_time_test.cpp)
    target_link_libraries(key_setup_time_test PRIVATE og_test_support og_cuda_setup)
    target_link_options(key_setup_time_test PRIVATE LINKER:--wrap=og_ct_reveal)
    # The shell looks for Valgrind when the test runs, since a build may be copied elsewhere.
    foreach(name constant_time key_setup_time)
        add_test(NAME ${name} COMMAND sh -c "exec $(command -v valgrind) \"$0\""
            $<TARGET_FILE:${name}_test>)
        list(APPEND registered ${name})
    endforeach()
else()
    message(STATUS "No constant-time test: it needs Valgrind, and a build without sanitizers")
endif()

set_tests_properties(${registered} PROPERTIES LABELS c SKIP_RETURN_CODE 77 TIMEOUT 900)
