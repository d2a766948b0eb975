add_executable(confine confine.c)

# The system's openssl cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
    string(REGEX REPLACE ".*/test_(.*)\\.py" "programs_\\1" name ${file})
    og_add_pytest(${name} ${file})
endforeach()
