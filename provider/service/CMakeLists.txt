add_library(og_service STATIC
    access.c aes_scheduler.c aes_self_test.c arguments.c closer.c connections.c crowding.c delivery.c
    departures.c device.c doze.c forecast.c keys.c listener.c log.c loop.c memories.c queue.c restart.c
    rings.c scheduler.c self_test.c service.c sharing.c status.c wakers.c)
target_link_libraries(og_service PUBLIC og_protocol og_kernels OpenSSL::Crypto Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # Lets a prefetch claim a client's cache line for writing. Processors without it ignore it.
    set_source_files_properties(delivery.c PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()

add_executable(ossl-gpud main.c)
target_link_libraries(ossl-gpud PRIVATE og_service)
