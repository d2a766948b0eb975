add_library(og_status_views STATIC
    status/fields.c status/json.c status/prometheus.c status/table.c status/text.c)
target_link_libraries(og_status_views PUBLIC og_protocol OpenSSL::Crypto)

add_executable(ossl-gpu
    main.c
    bench/aes.c bench/aes_run.c bench/callers.c bench/command.c bench/keys.c bench/offload.c
    bench/options.c bench/report.c bench/run.c bench/worker.c
    check/command.c check/device.c check/files.c check/findings.c check/haproxy.c
    check/host_policy.c check/imitation.c check/inquiry.c check/isolation.c check/loaded_code.c
    check/network.c check/nginx.c check/observation.c check/openssl_cnf.c check/process.c
    check/running.c check/scratch.c check/server.c check/statements.c check/subprocess.c
    check/trial.c check/verdict.c
    enable/account.c enable/changes.c enable/command.c enable/haproxy.c enable/nginx.c
    enable/plan.c enable/record.c enable/servers.c enable/systemd.c enable/tree.c enable/unit.c
    run/child.c run/command.c run/configuration.c run/summary.c run/witness.c
    status/ask.c status/clients.c status/command.c)
target_link_libraries(ossl-gpu PRIVATE og_status_views og_client og_library ${CMAKE_DL_LIBS})
set_source_files_properties(check/openssl_cnf.c run/configuration.c PROPERTIES
    COMPILE_DEFINITIONS OG_PRIVATE_MODULE_DIR="${CMAKE_INSTALL_LIBDIR}/ossl-modules")

add_subdirectory(metrics)
add_subdirectory(pmkrsa)
