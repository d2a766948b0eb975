/* HOST:PORT, and the addresses that it stands for. */
#ifndef OG_SERVICE_NETWORK_ADDRESS_H
#define OG_SERVICE_NETWORK_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/must_use.h"

enum {
    OG_HOST_BYTES = 256,
    OG_IP_TEXT_BYTES = INET6_ADDRSTRLEN + sizeof("[]:65535"),
    OG_MOST_IP_ADDRESSES = 32,
};

struct og_endpoint {
    char host[OG_HOST_BYTES]; /* without the brackets of an IPv6 address */
    uint16_t port;
};

union og_ip_address {
    struct sockaddr_in6 v6;
    struct sockaddr_in v4;
    struct sockaddr any;
};

struct og_ip_addresses {
    size_t count;
    union og_ip_address each[OG_MOST_IP_ADDRESSES];
    const char *why_none; /* static text */
};

OG_MUST_USE bool og_endpoint_parse(const char *text, struct og_endpoint *endpoint);

/* Takes as long as DNS does. */
void og_endpoint_resolve(const struct og_endpoint *endpoint, struct og_ip_addresses *addresses);

bool og_ip_is_same_host(const union og_ip_address *a, const union og_ip_address *b);
void og_ip_print(const union og_ip_address *address, char text[OG_IP_TEXT_BYTES]);

#endif
