# The Debian packages that `cpack` makes, one for each component.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${packaging}/staging.cmake)
set(CPACK_PACKAGE_CONTACT "The ossl-gpu project" CACHE STRING "The packages' maintainer: NAME <EMAIL>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "OpenSSL 3 provider that runs RSA and AES-256-CTR on a GPU")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE 1)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(same_version "(= ${PROJECT_VERSION}-${CPACK_DEBIAN_PACKAGE_RELEASE})")

macro(og_package key name section depends description)
    set(CPACK_DEBIAN_${key}_PACKAGE_NAME ${name})
    set(CPACK_DEBIAN_${key}_PACKAGE_SECTION ${section})
    set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS "${depends}")
    set(CPACK_DEBIAN_${key}_DESCRIPTION "${description}")
    # Version 0.1.0 was one package, with all their files.
    if(NOT "${key}" STREQUAL TOOLS)
        set(CPACK_DEBIAN_${key}_PACKAGE_BREAKS "ossl-gpu (<< 0.1.0-1~)")
        set(CPACK_DEBIAN_${key}_PACKAGE_REPLACES "ossl-gpu (<< 0.1.0-1~)")
    endif()
endmacro()

og_package(PROVIDER ossl-gpu-provider libs ""
    "The provider alone, for images whose service runs elsewhere.\nInstalling it changes no openssl.cnf.")
og_package(TOOLS ossl-gpu utils
    "ossl-gpu-provider ${same_version}, systemd | systemd-standalone-sysusers | systemd-sysusers"
    "The service that owns the GPU, its units, the tools and the libraries.\nInstalling it starts nothing.")
set(CPACK_DEBIAN_TOOLS_PACKAGE_RECOMMENDS "ocl-icd-libopencl1 | libopencl1")
set(CPACK_DEBIAN_TOOLS_PACKAGE_SUGGESTS libnginx-mod-ssl-gpu)
# cpack's own list would complain about the modules, which have no soname.
file(WRITE ${generated}/shlibs "")
foreach(library osslgpu osslgpu_cuda)
    if(TARGET ${library})
        file(APPEND ${generated}/shlibs
            "lib${library} ${PROJECT_VERSION_MAJOR} ossl-gpu (>= ${PROJECT_VERSION})\n")
    endif()
endforeach()
file(GLOB CPACK_DEBIAN_TOOLS_PACKAGE_CONTROL_EXTRA ${packaging}/tools/* ${generated}/shlibs)
og_package(DEVELOPMENT ossl-gpu-dev libdevel "ossl-gpu ${same_version}"
    "Headers, and files for pkg-config and CMake, for the batch libraries.")

if(TARGET ngx_ssl_gpu_module)
    get_target_property(source ngx_ssl_gpu_module NGINX_SOURCE)
    if(EXISTS ${source}/debian/libnginx-mod.abisubstvars)
        file(STRINGS ${source}/debian/libnginx-mod.abisubstvars abi REGEX "^nginx:abi=")
        string(REPLACE "nginx:abi=" "" abi "${abi}")
    else()
        file(STRINGS ${source}/src/core/nginx.h version REGEX "define NGINX_VERSION ")
        string(REGEX MATCH "[0-9.]+" version "${version}")
        set(abi "nginx (>= ${version}), nginx (<< ${version}.1)")
    endif()
    og_package(NGINX libnginx-mod-ssl-gpu httpd "${abi}, ossl-gpu-provider ${same_version}"
        "The module with which nginx serves other connections while the GPU signs.\nossl-gpu enable nginx turns it on.")
    file(GLOB CPACK_DEBIAN_NGINX_PACKAGE_CONTROL_EXTRA ${packaging}/nginx/*)
endif()
include(CPack)
