add_library(og_client STATIC settings.c)
target_link_libraries(og_client PUBLIC OpenSSL::Crypto)
