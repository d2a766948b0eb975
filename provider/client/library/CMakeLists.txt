# ossl-gpu links these objects too, so that it works without the shared library.
add_library(og_library OBJECT aes.c buffer.c context.c)
target_link_libraries(og_library PUBLIC og_client)

add_library(osslgpu SHARED)
target_link_libraries(osslgpu PRIVATE og_library)
target_include_directories(osslgpu INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
set_target_properties(osslgpu PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    PUBLIC_HEADER ${CMAKE_CURRENT_SOURCE_DIR}/osslgpu.h
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(osslgpu PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,defs,--as-needed)
