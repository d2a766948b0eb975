add_executable(faulty_gpud faulty_gpud.c ${PROJECT_SOURCE_DIR}/provider/service/main.c)
target_link_libraries(faulty_gpud PRIVATE og_service og_test_support)
target_link_options(faulty_gpud PRIVATE LINKER:--wrap=og_service_run)

add_library(og_callers STATIC callers.c)
target_link_libraries(og_callers PUBLIC og_provider_harness)
add_executable(soak_callers soak_callers.c)
target_link_libraries(soak_callers PRIVATE og_callers)

og_add_test(faults SOURCES faults_test.c search.c LIBRARIES og_callers)
add_dependencies(faults_test faulty_gpud)
og_add_test(faults_host SOURCES host_test.c LIBRARIES og_provider_harness)
# As for the provider's tests.
set_tests_properties(faults faults_host PROPERTIES ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
