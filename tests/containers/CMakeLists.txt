# The system's programs cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
    string(REGEX REPLACE ".*/test_(.*)\\.py" "containers_\\1" name ${file})
    og_add_pytest(${name} ${file})
endforeach()
