add_library(og_client STATIC
    autostart.c blocking.c client.c connection.c counters.c descriptor.c dial.c host_survey.c key.c
    link.c load_meter.c lock.c offload.c pausing.c pending.c process.c route.c sandbox.c
    settings.c sleepers.c status_query.c trust.c waker.c
    aes_request.c keystream.c ring.c shared_memory.c stream.c xor.c)
target_compile_definitions(og_client PRIVATE
    OG_BIN_DIR="${CMAKE_INSTALL_FULL_BINDIR}" OG_SBIN_DIR="${CMAKE_INSTALL_FULL_SBINDIR}")
target_link_libraries(og_client PUBLIC og_protocol OpenSSL::Crypto)

target_sources(og_client PRIVATE cnf_sections.c)

add_subdirectory(library)
