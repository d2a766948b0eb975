add_library(og_client STATIC
    client.c cnf_sections.c counters.c counts.c log.c settings.c
    aes/keystream.c aes/keystream_buffer.c aes/stream.c aes/xor.c
    async/paused_jobs.c async/pausing.c async/waker.c
    host/descriptor.c host/lock.c host/process.c host/sandbox.c host/shared_pages.c host/survey.c
    policy/load_meter.c policy/offload.c policy/operation.c policy/pace.c policy/route.c
    policy/thread_census.c
    request/call.c request/remote_key.c request/remote_memory.c request/spin.c
    transport/autostart.c transport/connection.c transport/dial.c transport/link.c
    transport/status_query.c transport/trust.c)
target_compile_definitions(og_client PRIVATE
    OG_BIN_DIR="${CMAKE_INSTALL_FULL_BINDIR}" OG_SBIN_DIR="${CMAKE_INSTALL_FULL_SBINDIR}")
target_link_libraries(og_client PUBLIC og_protocol OpenSSL::Crypto)
