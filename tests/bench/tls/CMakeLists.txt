add_executable(tls_load handshake.c load.c schedule.c)
target_link_libraries(tls_load PRIVATE og_protocol OpenSSL::Crypto Threads::Threads)
