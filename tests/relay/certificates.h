/* Certificates for tests, in a folder that is removed when the program ends. */
#ifndef OG_TESTS_RELAY_CERTIFICATES_H
#define OG_TESTS_RELAY_CERTIFICATES_H

#include "service/network/tls.h"

/* The name that every certificate has, besides the address 127.0.0.1. */
#define OG_TEST_HOST "gpu.test"

/* All zeros but the subject is a good certificate for either end. */
struct og_certificate_order {
    const char *subject;
    const char *alternative_names; /* in place of the usual; "" for none */
    const char *usage;             /* in place of both serverAuth and clientAuth; likewise */
    int seconds_left;              /* in place of a day's */
    bool other_issuer;
    bool trusts_other_issuer; /* and not the usual one */
};

/* Writes the files of that label, or replaces them one by one. The paths stay valid. */
struct og_tls_files og_certificate_issue(const char *label, struct og_certificate_order order);

/* A file in that folder. The text stays valid. */
const char *og_certificate_path(const char *label, const char *suffix);

#endif
