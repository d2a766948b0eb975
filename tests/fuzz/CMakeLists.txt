add_custom_target(fuzzers)

# og_add_fuzzer(NAME LIBRARY...) builds NAME_fuzz.c, with libFuzzer where the build is made for it.
function(og_add_fuzzer name)
    set(target fuzz_${name}_test)
    add_executable(${target} ${name}_fuzz.c)
    target_link_libraries(${target} PRIVATE og_test_support ${ARGN})
    add_dependencies(fuzzers ${target})
    if(OSSL_GPU_SANITIZE MATCHES fuzzer-no-link)
        target_link_options(${target} PRIVATE -fsanitize=fuzzer)
        set(options -seed=1 -max_total_time=15 -max_len=1024 -len_control=0)
    else()
        target_sources(${target} PRIVATE seeded_main.c)
    endif()
    add_test(NAME fuzz_${name} COMMAND ${target} ${options})
    set_tests_properties(fuzz_${name} PROPERTIES LABELS c TIMEOUT 900)
endfunction()

og_add_fuzzer(service og_service_rig)
# Not its library, which needs gpu.so: Clang leaves the sanitizers out of a module.
target_sources(fuzz_service_test PRIVATE ../aes/fake_aes.c)
if(TARGET pmkrsa)
    og_add_fuzzer(pmkrsa og_pmkrsa og_library)
endif()
