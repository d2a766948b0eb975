add_library(og_provider OBJECT
    activation.c algorithm.c async_pause.c cipher.c entry.c neighbours.c offers.c read_settings.c
    report.c rsa_key.c rsa_keymgmt.c rsa_method.c stock.c stock_check.c upcalls.c)
target_link_libraries(og_provider PUBLIC og_client og_protocol OpenSSL::Crypto)

add_library(gpu MODULE)
set_target_properties(gpu PROPERTIES PREFIX "" LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(gpu PRIVATE og_provider)
# nodelete: a program's wait contexts hold our cleanup callbacks, and may outlive the provider.
target_link_options(gpu PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,defs,-z,nodelete,--as-needed)
