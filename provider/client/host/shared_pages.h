#ifndef OG_CLIENT_HOST_SHARED_PAGES_H
#define OG_CLIENT_HOST_SHARED_PAGES_H

#include <stddef.h>

/*
 * Zeroed pages to share with the service, left out of forked children and core dumps. The caller
 * closes `*descriptor`, their sealed memfd. NULL, with errno, on failure.
 */
void *og_share_pages(size_t bytes, int *descriptor);

#endif
