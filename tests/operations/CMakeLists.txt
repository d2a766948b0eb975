# The system's programs cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

foreach(subject check enable install metrics run status units)
    file(GLOB files CONFIGURE_DEPENDS test_${subject}*.py)
    og_add_pytest(operations_${subject} ${files})
endforeach()
