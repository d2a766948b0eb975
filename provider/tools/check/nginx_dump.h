/* Reads what `nginx -T` prints. */
#ifndef OG_TOOLS_CHECK_NGINX_DUMP_H
#define OG_TOOLS_CHECK_NGINX_DUMP_H

#include "tools/check/directive.h"

/* The main context, with each include replaced by its files. NULL if the text names no file. */
const struct og_directive *og_nginx_read_dump(const char *dump, size_t length);

#endif
