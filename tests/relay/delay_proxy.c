/* Adds a round trip's time to one connection over loopback. Prints its address, and runs on. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "tests/relay/proxy.h"

int main(int count, char **arguments)
{
    static struct og_proxy proxy;

    if (count != 3) {
        fputs("Usage: delay_proxy 127.0.0.1:PORT ROUND_TRIP_US\n", stderr);
        return EXIT_FAILURE;
    }
    proxy.upstream = arguments[1];
    proxy.delay_ns = strtoull(arguments[2], NULL, 10) * OG_NS_PER_US / 2;
    if (!og_proxy_start(&proxy))
        return EXIT_FAILURE;
    puts(proxy.address);
    fflush(stdout);
    return pause();
}
