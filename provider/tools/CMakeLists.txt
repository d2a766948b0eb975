add_executable(ossl-gpu main.c status.c status_fields.c bench.c bench_callers.c bench_keys.c
    bench_options.c bench_report.c bench_run.c bench_worker.c)
target_link_libraries(ossl-gpu PRIVATE og_client)
