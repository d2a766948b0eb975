# What `cmake --install` and `cpack` deliver, in the components provider, tools, development and nginx.
include(CMakePackageConfigHelpers)

get_filename_component(openssl_libdir ${OPENSSL_CRYPTO_LIBRARY} DIRECTORY)
set(OSSL_GPU_MODULE_DIR ${openssl_libdir}/ossl-modules CACHE PATH "OpenSSL's module folder")
set(OSSL_GPU_NGINX_MODULE_DIR /usr/lib/nginx/modules CACHE PATH "nginx's module folder")
target_compile_definitions(ossl-gpu PRIVATE
    OG_MODULE_DIR="${OSSL_GPU_MODULE_DIR}" OG_NGINX_MODULE_DIR="${OSSL_GPU_NGINX_MODULE_DIR}")
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME tools)
set(packaging ${CMAKE_CURRENT_LIST_DIR})
set(generated ${PROJECT_BINARY_DIR}/packaging)
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

# CMake leaves room in a search path that it will change on installing, by adding empty entries, and
# the loader takes those for the current folder. So these are built with their final path.
foreach(target ossl-gpu ossl-gpu-metrics ossl-gpud pmkrsa osslgpu osslgpu_cuda)
    if(TARGET ${target})
        set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
        if(NOT openssl_libdir IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
            set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${openssl_libdir})
        endif()
    endif()
endforeach()

# The file that this OpenSSL reads when OPENSSL_CONF is not set, which ours includes.
find_program(OSSL_GPU_OPENSSL openssl HINTS ${OPENSSL_INCLUDE_DIR}/../bin)
execute_process(COMMAND ${CMAKE_COMMAND} -E env OPENSSL_CONF=/dev/null ${OSSL_GPU_OPENSSL} info -configdir
    OUTPUT_VARIABLE system_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT system_folder)
    set(system_folder /etc/ssl)
endif()
set(OSSL_GPU_SYSTEM_CONF ${system_folder}/openssl.cnf CACHE FILEPATH "The system's openssl.cnf")

include(${packaging}/configuration.cmake)
foreach(name openssl.cnf gpu.cnf)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS conf/${name})
    og_write_configuration(${PROJECT_SOURCE_DIR}/conf/${name} ${PROJECT_BINARY_DIR}/${name}
        ${OSSL_GPU_SYSTEM_CONF} ${PROJECT_BINARY_DIR}/gpu.so)
endforeach()

function(og_install_manual page section)
    install(FILES docs/man/${page}.${section} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} ${ARGN})
endfunction()

function(og_install_program name section)
    install(TARGETS ${name})
    og_install_manual(${name} ${section})
endfunction()

# The file finds the prefix from its own place, so an installed tree can be moved.
function(og_install_pkg_config name description)
    set(folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
    file(RELATIVE_PATH to_headers ${folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
    configure_file(${packaging}/library.pc.in ${generated}/${name}.pc @ONLY)
    install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT development)
endfunction()

function(og_install_library name description)
    install(TARGETS ${name} EXPORT ossl-gpu LIBRARY COMPONENT tools NAMELINK_COMPONENT development
        PUBLIC_HEADER COMPONENT development)
    og_install_pkg_config(${name} ${description})
endfunction()

og_install_program(ossl-gpu 1)
if(TARGET ossl-gpu-metrics)
    og_install_program(ossl-gpu-metrics 1)
endif()
og_install_program(ossl-gpud 8)
if(TARGET pmkrsa)
    og_install_program(pmkrsa 1)
endif()
og_install_manual(ossl-gpu-provider 7 COMPONENT provider)

if(TARGET osslgpu)
    target_include_directories(osslgpu INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    og_install_library(osslgpu "Batches of cryptographic work for ossl-gpud")

    set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ossl-gpu)
    write_basic_package_version_file(${generated}/ossl-gpu-config-version.cmake
        COMPATIBILITY SameMinorVersion)
    install(EXPORT ossl-gpu NAMESPACE ossl-gpu:: FILE ossl-gpu-config.cmake
        DESTINATION ${package_dir} COMPONENT development)
    install(FILES ${generated}/ossl-gpu-config-version.cmake DESTINATION ${package_dir}
        COMPONENT development)
endif()
if(TARGET osslgpu_cuda)
    og_install_library(osslgpu_cuda "AES-256-CTR on CUDA device memory")
endif()

install(FILES conf/ossl-gpu.sysusers DESTINATION lib/sysusers.d RENAME ossl-gpu.conf)
install(FILES conf/ossl-gpud.socket DESTINATION lib/systemd/system)
install(FILES conf/ossl-gpud-network.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/ossl-gpu)
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY conf docs TYPE DOC PATTERN man EXCLUDE PATTERN packaging EXCLUDE)

configure_file(${packaging}/by-prefix.cmake.in ${generated}/by-prefix.cmake @ONLY)
install(SCRIPT ${generated}/by-prefix.cmake ALL_COMPONENTS)
install(CODE "og_install_provider([[$<TARGET_FILE:gpu>]])" COMPONENT provider)
install(CODE "og_install_service_link()")
install(CODE "og_install_configuration([[${PROJECT_SOURCE_DIR}/conf]])" COMPONENT provider)
install(CODE "og_install_unit([[${PROJECT_SOURCE_DIR}/conf/ossl-gpud.service]])")
install(CODE "og_install_unit([[${PROJECT_SOURCE_DIR}/conf/ossl-gpud@.service]])")
if(TARGET ngx_ssl_gpu_module)
    install(CODE "og_install_nginx_module([[$<TARGET_FILE:ngx_ssl_gpu_module>]])"
        COMPONENT nginx)
endif()

include(${packaging}/packages.cmake)
