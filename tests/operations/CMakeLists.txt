# The system's programs cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

foreach(subject check install status)
    set(command sh -c "echo 'Skipped: pytest is not installed.' && exit 77")
    if(PYTEST)
        file(GLOB files CONFIGURE_DEPENDS test_${subject}*.py)
        set(command ${PYTEST} -q -rs -p no:cacheprovider ${files})
    endif()
    add_test(NAME operations_${subject} COMMAND ${command})
    set_tests_properties(operations_${subject} PROPERTIES LABELS programs SKIP_RETURN_CODE 77
        TIMEOUT 1200 ENVIRONMENT OSSL_GPU_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
