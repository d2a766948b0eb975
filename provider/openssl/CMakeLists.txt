add_library(og_provider OBJECT
    activation.c algorithm.c entry.c neighbours.c offers.c read_settings.c report.c default_provider.c
    default_check.c upcalls.c
    aes/cipher.c
    rsa/async_pause.c rsa/key.c rsa/keymgmt.c rsa/method.c)
target_link_libraries(og_provider PUBLIC og_client og_protocol OpenSSL::Crypto)

add_library(gpu MODULE)
set_target_properties(gpu PROPERTIES PREFIX "" LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(gpu PRIVATE og_provider)
# nodelete: a program's wait contexts hold our cleanup callbacks, and may outlive the provider.
target_link_options(gpu PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,defs,-z,nodelete,--as-needed)
