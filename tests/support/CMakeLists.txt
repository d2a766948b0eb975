file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(og_test_support STATIC ${sources})
target_compile_definitions(og_test_support PUBLIC
    OG_SOURCE_DIR="${PROJECT_SOURCE_DIR}" OG_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(og_test_support PUBLIC ${CUNIT_LIBRARY} OpenSSL::Crypto Threads::Threads)
