/* An upstream or a relay in a process of its own: tests/bin/fake_gpud. It dies with its starter. */
#ifndef OG_TESTS_RELAY_NODE_H
#define OG_TESTS_RELAY_NODE_H

#include "tests/relay/certificates.h"
#include "tests/service/rig.h"

#define OG_HOSTS_VARIABLE "OSSL_GPU_TEST_HOSTS"

struct og_node {
    struct og_test_service service;
    char address[OG_IP_TEXT_BYTES]; /* of an upstream; set it to choose, and keep it to restart */
    const char *waiting;            /* for --wait; NULL for auto */
};

/* Whether it comes to be ready. */
bool og_node_start_upstream(struct og_node *node, struct og_tls_files files);
/* Does not wait. `second` may be NULL. */
void og_node_start_relay(struct og_node *node, struct og_tls_files files, const char *first,
                         const char *second);
void og_node_kill(struct og_node *node);

int64_t og_node_counter(const struct og_node *node, const char *name);
bool og_node_await(const struct og_node *node, const char *name, int64_t value);

/* After og_rig_prepare: makes the rig's service an upstream on a free port of 127.0.0.1. */
void og_rig_listen(void);
/* Where the service on that socket serves relays. */
bool og_listen_address(const char *socket, char address[OG_IP_TEXT_BYTES]);

#endif
