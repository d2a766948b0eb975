find_library(CUNIT_LIBRARY libcunit.a REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
configure_file(support/CTestCustom.cmake.in ${PROJECT_BINARY_DIR}/CTestCustom.cmake @ONLY)

# og_add_test(NAME SOURCES ... [LIBRARIES ...]) builds NAME_test and registers it with the label "c".
function(og_add_test name)
    cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
    add_executable(${name}_test ${arg_SOURCES})
    target_link_libraries(${name}_test PRIVATE og_test_support ${arg_LIBRARIES})
    add_test(NAME ${name} COMMAND ${name}_test)
    set_tests_properties(${name} PROPERTIES LABELS c SKIP_RETURN_CODE 77 TIMEOUT 900)
endfunction()

# og_add_skipped(NAME REASON) stands in for a test that this build cannot have.
function(og_add_skipped name reason)
    add_test(NAME ${name} COMMAND sh -c
        "echo \"$0, every test: $1\" | tee -a \"$OSSL_GPU_TEST_SKIPS\"; exit 77" ${name} ${reason})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# og_add_pytest(NAME PATH...) registers those pytest files or folders with the label "programs".
find_program(PYTEST NAMES pytest pytest-3)
function(og_add_pytest name)
    if(NOT PYTEST)
        og_add_skipped(${name} "pytest is not installed")
        return()
    endif()
    add_test(NAME ${name} COMMAND ${PYTEST} -q -rs -p no:cacheprovider -p skip_list ${ARGN})
    set_tests_properties(${name} PROPERTIES LABELS programs TIMEOUT 1200
        ENVIRONMENT OSSL_GPU_BUILD_DIR=${PROJECT_BINARY_DIR}
        ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/tests/support)
endfunction()

add_subdirectory(support)
add_subdirectory(kernels)
add_subdirectory(cuda)
add_subdirectory(client)
add_subdirectory(service)
add_subdirectory(relay)
add_subdirectory(provider)
add_subdirectory(aes)
add_subdirectory(faults)
add_subdirectory(tampering)
add_subdirectory(fuzz)
add_subdirectory(batch)
add_subdirectory(programs)
add_subdirectory(operations)
add_subdirectory(bench)
add_subdirectory(servers)
add_subdirectory(system)
add_subdirectory(containers)
add_subdirectory(timing)
