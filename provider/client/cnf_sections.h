/* Follows the sections of an openssl.cnf as OpenSSL does when it loads providers. */
#ifndef OG_CLIENT_CNF_SECTIONS_H
#define OG_CLIENT_CNF_SECTIONS_H

#include <stdbool.h>

#include <openssl/conf.h>

/* NULL if there is no such section. Here and below, a section's name may be NULL. */
STACK_OF(CONF_VALUE) * og_cnf_lines(const CONF *file, const char *section);

/* The last line with that name, after any prefix that ends in a dot; or NULL. */
const char *og_cnf_value(const CONF *file, const char *section, const char *name);

/* Whether the name, in a provider's section, is for OpenSSL and not for the provider. */
bool og_cnf_is_openssls(const char *name);

/*
 * `start` is the section that openssl_conf, or a program's own name, leads to. The first gives the
 * sections that it names as lists of providers, and the second those that they name for one
 * provider. Both count from 0, in OpenSSL's order, and give NULL after the last.
 */
const char *og_cnf_provider_list(const CONF *file, const char *start, int index);
const char *og_cnf_provider_section(const CONF *file, const char *start, const char *provider,
                                    int index);

#endif
