# ossl-gpu links these objects too, so that it works without the shared library.
add_library(og_library OBJECT aes.c buffer.c context.c
    rsa.c rsa_engine.c rsa_padding.c rsa_run.c rsa_scheme.c rsa_team.c)
target_link_libraries(og_library PUBLIC og_client Threads::Threads)

add_library(osslgpu SHARED)
target_link_libraries(osslgpu PRIVATE og_library)
target_include_directories(osslgpu INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
set_target_properties(osslgpu PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    PUBLIC_HEADER "${CMAKE_CURRENT_SOURCE_DIR}/osslgpu.h;${CMAKE_CURRENT_SOURCE_DIR}/osslgpu_rsa.h"
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(osslgpu PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,defs,--as-needed)
