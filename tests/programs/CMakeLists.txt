add_executable(confine confine.c)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

find_program(PYTEST NAMES pytest pytest-3)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "programs_\\1" name ${file})
    if(PYTEST)
        add_test(NAME ${name} COMMAND ${PYTEST} -q -rs -p no:cacheprovider ${file})
    else()
        add_test(NAME ${name} COMMAND sh -c "echo 'Skipped: pytest is not installed.'; exit 77")
    endif()
    set_tests_properties(${name} PROPERTIES LABELS programs SKIP_RETURN_CODE 77 TIMEOUT 900
                         ENVIRONMENT OSSL_GPU_BUILD_DIR=${PROJECT_BINARY_DIR})
endforeach()
