# The servers cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

set(command sh -c "echo 'Skipped: pytest is not installed.' && exit 77")
if(PYTEST)
    set(command ${PYTEST} -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
endif()
add_test(NAME servers COMMAND ${command})
set_tests_properties(servers PROPERTIES LABELS programs SKIP_RETURN_CODE 77 TIMEOUT 1200
    ENVIRONMENT OSSL_GPU_BUILD_DIR=${PROJECT_BINARY_DIR})
