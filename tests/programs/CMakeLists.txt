add_executable(confine confine.c)

add_library(idle_provider MODULE idle_provider.c)
target_include_directories(idle_provider PRIVATE ${OPENSSL_INCLUDE_DIR})
set_target_properties(idle_provider PROPERTIES
    PREFIX "" OUTPUT_NAME fips LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/modules)
add_dependencies(provider_loading_test idle_provider)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "programs_\\1" name ${file})
    og_add_pytest(${name} ${file})
endforeach()
