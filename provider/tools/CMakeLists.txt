add_executable(ossl-gpu main.c status.c status_fields.c)
target_link_libraries(ossl-gpu PRIVATE og_client)
