set(OSSL_GPU_NGINX_SOURCE "" CACHE PATH
    "Source of the nginx version to build the module for; by default, that of nginx-dev")

# scripts/test unpacks Debian's packages under servers/, and the tests prefer those too.
find_path(nginx_source src/core/nginx.h NO_DEFAULT_PATH NO_CACHE
    PATHS ${OSSL_GPU_NGINX_SOURCE} ${PROJECT_BINARY_DIR}/servers/usr/share/nginx/src
          /usr/share/nginx/src)
if(OSSL_GPU_NGINX_SOURCE AND NOT EXISTS ${OSSL_GPU_NGINX_SOURCE}/src/core/nginx.h)
    message(FATAL_ERROR "OSSL_GPU_NGINX_SOURCE: ${OSSL_GPU_NGINX_SOURCE} is not nginx's source")
endif()
if(NOT nginx_source OR OSSL_GPU_SANITIZE)
    message(STATUS "Skipping the nginx module: it needs nginx-dev, and a build without sanitizers")
    return()
endif()

# nginx's configure writes the headers that describe this system. With --with-compat, the module
# fits any nginx of the same version that has that option too, whatever its others.
set(configured ${CMAKE_CURRENT_BINARY_DIR}/configured)
file(MAKE_DIRECTORY ${configured})
foreach(part auto src)
    file(CREATE_LINK ${nginx_source}/${part} ${configured}/${part} SYMBOLIC)
endforeach()
# A release has the script at its top, and a git checkout has it in auto/.
find_file(configure configure PATHS ${nginx_source} ${nginx_source}/auto
    NO_DEFAULT_PATH NO_CACHE REQUIRED)
add_custom_command(OUTPUT ${configured}/objs/Makefile
    COMMAND sh ${configure} --with-cc=${CMAKE_C_COMPILER} --with-compat --with-threads
            --with-http_ssl_module --with-stream --with-stream_ssl_module
            --without-http_gzip_module > configure.log
    DEPENDS ${nginx_source}/src/core/nginx.h
    WORKING_DIRECTORY ${configured}
    COMMENT "Configuring nginx's headers (see ${configured}/configure.log)"
    VERBATIM)

add_library(ngx_ssl_gpu_module MODULE
    hold.c http.c jobs.c modules.c setting.c stream.c ${configured}/objs/Makefile)
set_target_properties(ngx_ssl_gpu_module PROPERTIES PREFIX "" NGINX_SOURCE ${nginx_source})
set(folders core event event/modules event/quic os/unix http http/modules stream)
list(TRANSFORM folders PREPEND ${nginx_source}/src/)
target_include_directories(ngx_ssl_gpu_module SYSTEM PRIVATE ${configured}/objs ${folders})
target_link_libraries(ngx_ssl_gpu_module PRIVATE OpenSSL::SSL)
