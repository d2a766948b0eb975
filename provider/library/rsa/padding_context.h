/*
 * A library context in which one thread pads. OpenSSL locks a context for each fetch and each
 * random draw, so threads that share the host's spend their time waiting for each other.
 */
#ifndef OG_LIBRARY_RSA_PADDING_CONTEXT_H
#define OG_LIBRARY_RSA_PADDING_CONTEXT_H

#include <stdbool.h>

#include <openssl/types.h>

struct og_padding_context;

/* The process keeps the library contexts for later calls until the last keeper has gone. */
void og_padding_contexts_add_keeper(void);
void og_padding_contexts_remove_keeper(void);

/*
 * For the calling thread alone, within one call of a keeper's. Its random bytes come from that
 * thread's default library context. NULL on failure, and under FIPS. Both take og_lock.
 */
struct og_padding_context *og_padding_context_new(bool omits_zeros);
void og_padding_context_free(struct og_padding_context *context);

/* Between the two it is the thread's default library context. Both do nothing for NULL. */
void og_padding_context_enter(struct og_padding_context *context);
void og_padding_context_leave(struct og_padding_context *context);

#endif
