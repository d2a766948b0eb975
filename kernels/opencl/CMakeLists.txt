find_path(OPENCL_INCLUDE_DIR CL/cl.h)
if(NOT OPENCL_INCLUDE_DIR)
    message(STATUS "OpenCL headers not found: building without the OpenCL backend")
    return()
endif()

# The kernels' source is embedded as one array of bytes, in this order.
set(kernel_files
    layout.h ../common/fault_sites.h chacha.cl number.cl solo.cl team.cl power.cl rsa.cl
    ../common/aes_sbox.h aes.cl)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
set(kernel_bytes "")
foreach(name IN LISTS kernel_files)
    file(READ ${name} digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
    string(APPEND kernel_bytes "${bytes}\n")
endforeach()
file(CONFIGURE OUTPUT opencl_source.inc CONTENT "${kernel_bytes}")

target_sources(og_kernels PRIVATE
    aes_slot.c backend.c cache.c device.c key.c library.c program.c queue.c slot.c)
target_include_directories(og_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(og_kernels SYSTEM PRIVATE ${OPENCL_INCLUDE_DIR})
target_compile_definitions(og_kernels PRIVATE OG_HAVE_OPENCL)
target_link_libraries(og_kernels PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
