add_library(og_service STATIC
    arguments.c loop.c restart.c service.c
    device/aes_self_test.c device/device.c device/keys.c device/memories.c device/self_test.c
    gateway/acceptor.c gateway/gateway.c gateway/local_end.c gateway/quotas.c
    gateway/session.c gateway/worker.c
    network/address.c network/channel.c network/frames.c network/tls.c
    peers/access.c peers/closer.c peers/connections.c peers/departures.c peers/listener.c
    peers/messages.c peers/request_ring.c peers/wakers.c peers/watch_list.c
    relay/dial.c relay/key_call.c relay/key_copies.c relay/link.c relay/relay.c relay/upstreams.c
    schedule/aes_scheduler.c schedule/core_demand.c schedule/delivery.c
    schedule/forecast.c schedule/queue.c schedule/scheduler.c schedule/sharing.c
    schedule/timed_sleep.c
    status/log.c status/network.c status/refusals.c status/status.c)
target_link_libraries(og_service PUBLIC og_protocol og_kernels OpenSSL::SSL Threads::Threads)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    # Lets a prefetch claim a client's cache line for writing. Processors without it ignore it.
    set_source_files_properties(gateway/session.c schedule/delivery.c
        PROPERTIES COMPILE_OPTIONS -mprfchw)
endif()

add_executable(ossl-gpud main.c)
target_link_libraries(ossl-gpud PRIVATE og_service)
