#include "service/network/address.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool og_endpoint_parse(const char *text, struct og_endpoint *endpoint)
{
    const char *colon = strrchr(text, ':');
    char *end = NULL;

    if (colon == NULL || !isdigit((unsigned char)colon[1]))
        return false;
    unsigned long port = strtoul(colon + 1, &end, 10);
    bool bracketed = text[0] == '[' && colon[-1] == ']';
    const char *host = text + bracketed;
    size_t length = colon - bracketed - host;

    /* A host that began with a dot would match every name below it in a certificate. */
    if (*end != '\0' || port > UINT16_MAX || length == 0 || length >= OG_HOST_BYTES ||
        host[0] == '.' || strcspn(host, bracketed ? "[] " : "[] :") != length)
        return false;
    *endpoint = (struct og_endpoint){.port = (uint16_t)port};
    memcpy(endpoint->host, host, length);
    return true;
}

static void add_once(struct og_ip_addresses *addresses, const struct addrinfo *found)
{
    union og_ip_address *address = &addresses->each[addresses->count];

    memset(address, 0, sizeof(*address));
    memcpy(address, found->ai_addr, found->ai_addrlen);
    for (size_t i = 0; i < addresses->count; i++)
        if (og_ip_is_same_host(&addresses->each[i], address))
            return;
    addresses->count++;
}

void og_endpoint_resolve(const struct og_endpoint *endpoint, struct og_ip_addresses *addresses)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *list = NULL;
    char port[sizeof("65535")];

    snprintf(port, sizeof(port), "%u", endpoint->port);
    int error = getaddrinfo(endpoint->host, port, &hints, &list);
    *addresses = (struct og_ip_addresses){.why_none = gai_strerror(error)};
    if (error != 0)
        return;
    for (const struct addrinfo *found = list;
         found != NULL && addresses->count < OG_MOST_IP_ADDRESSES; found = found->ai_next)
        if (found->ai_addrlen <= sizeof(union og_ip_address))
            add_once(addresses, found);
    freeaddrinfo(list);
}

bool og_ip_is_same_host(const union og_ip_address *a, const union og_ip_address *b)
{
    if (a->any.sa_family != b->any.sa_family)
        return false;
    return a->any.sa_family == AF_INET ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
                                       : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

void og_ip_print(const union og_ip_address *address, char text[OG_IP_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN] = "";

    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host));
        snprintf(text, OG_IP_TEXT_BYTES, "%s:%u", host, ntohs(address->v4.sin_port));
    } else {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host));
        snprintf(text, OG_IP_TEXT_BYTES, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    }
}
