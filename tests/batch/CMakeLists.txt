og_add_test(batch_paddings SOURCES paddings_test.c rig.c LIBRARIES osslgpu)
og_add_test(batch_routing SOURCES routing_test.c rig.c LIBRARIES osslgpu og_service_rig)
og_add_test(batch_randomness SOURCES randomness_test.c rig.c LIBRARIES osslgpu og_service_rig)
add_dependencies(batch_paddings_test ossl-gpud)
add_dependencies(batch_routing_test ossl-gpud)

if(NOT TARGET pmkrsa)
    return()
endif()

og_add_test(pmkrsa_arithmetic SOURCES arithmetic_test.c LIBRARIES og_pmkrsa_arithmetic)
if(VALGRIND_PROGRAM AND VALGRIND_INCLUDE_DIR AND NOT OSSL_GPU_SANITIZE)
    target_compile_definitions(pmkrsa_arithmetic_test PRIVATE OG_HAS_VALGRIND)
    add_test(NAME pmkrsa_time COMMAND sh -c
        "command -v valgrind || exit 77; exec valgrind \"$0\"" $<TARGET_FILE:pmkrsa_arithmetic_test>)
    set_tests_properties(pmkrsa_time PROPERTIES LABELS c SKIP_RETURN_CODE 77 TIMEOUT 900)
elseif(NOT OSSL_GPU_SANITIZE)
    og_add_skipped(pmkrsa_time "built without Valgrind")
endif()

set(subjects format guards usage)
# A plain compiler cannot link a library that was built with sanitizers.
if(NOT OSSL_GPU_SANITIZE)
    list(APPEND subjects installed)
endif()
foreach(subject IN LISTS subjects)
    og_add_pytest(batch_${subject} ${CMAKE_CURRENT_SOURCE_DIR}/test_${subject}.py)
endforeach()
