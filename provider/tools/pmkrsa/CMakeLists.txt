if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(STATUS "Skipping pmkrsa: its arithmetic needs a 64-bit processor")
    return()
endif()

add_library(og_pmkrsa_arithmetic STATIC inverse.c modular.c)

add_executable(pmkrsa
    complain.c input.c key_set.c keygen.c main.c output.c pipeline.c progress.c segment.c)
target_link_libraries(pmkrsa PRIVATE og_pmkrsa_arithmetic og_library)
