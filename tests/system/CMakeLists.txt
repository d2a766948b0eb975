# The servers cannot load a module that was built with sanitizers.
if(OSSL_GPU_SANITIZE)
    return()
endif()

og_add_pytest(system ${CMAKE_CURRENT_SOURCE_DIR})
