# ossl-gpu links these objects too, so that it works without the shared library.
add_library(og_library OBJECT
    context.c
    aes/buffer.c aes/encrypt.c
    rsa/batch.c rsa/key_cache.c rsa/padding.c rsa/padding_context.c rsa/padding_random.c
    rsa/run.c rsa/scheme.c rsa/team.c)
target_link_libraries(og_library PUBLIC og_client Threads::Threads)

add_library(osslgpu SHARED)
target_link_libraries(osslgpu PRIVATE og_library)
target_include_directories(osslgpu INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_target_properties(osslgpu PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    PUBLIC_HEADER "${CMAKE_CURRENT_SOURCE_DIR}/include/osslgpu.h;${CMAKE_CURRENT_SOURCE_DIR}/include/osslgpu_rsa.h"
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(osslgpu PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,defs,--as-needed)
