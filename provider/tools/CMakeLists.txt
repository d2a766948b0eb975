add_executable(ossl-gpu main.c status.c status_fields.c bench.c bench_callers.c bench_keys.c
    bench_options.c bench_report.c bench_run.c bench_worker.c)
target_link_libraries(ossl-gpu PRIVATE og_client)
target_sources(ossl-gpu PRIVATE
    status_metrics.c status_prometheus.c status_snapshot.c status_table.c
    check/command.c check/device.c check/directive.c check/findings.c check/haproxy.c
    check/haproxy_file.c check/host_policy.c check/nginx.c check/nginx_dump.c check/offload.c
    check/openssl_cnf.c check/process.c check/scratch.c check/server.c
    check/subprocess.c check/trial.c)
target_link_libraries(ossl-gpu PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(check/openssl_cnf.c PROPERTIES
    COMPILE_DEFINITIONS OG_PRIVATE_MODULE_DIR="${CMAKE_INSTALL_LIBDIR}/ossl-modules")
target_sources(ossl-gpu PRIVATE bench_aes.c bench_aes_run.c)
target_link_libraries(ossl-gpu PRIVATE og_library)

add_subdirectory(pmkrsa)
