if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
    message(STATUS "Skipping pmkrsa: its arithmetic needs a 64-bit processor")
    return()
endif()

add_library(og_pmkrsa_arithmetic STATIC inverse.c modular.c)

add_library(og_pmkrsa STATIC
    complain.c input.c key_set.c keygen.c output.c pipeline.c place.c progress.c segment.c)
target_link_libraries(og_pmkrsa PUBLIC og_pmkrsa_arithmetic og_client)

add_executable(pmkrsa main.c)
target_link_libraries(pmkrsa PRIVATE og_pmkrsa og_library)
