/* Reads HAProxy's configuration, which HAProxy has accepted. */
#ifndef OG_TOOLS_CHECK_HAPROXY_FILE_H
#define OG_TOOLS_CHECK_HAPROXY_FILE_H

#include "tools/check/directive.h"

/*
 * `paths` are files and folders, as for `haproxy -f`, and end in NULL. The result's children are
 * the sections, with all global ones merged into the first. `haproxy` judges each ".if".
 */
const struct og_directive *og_haproxy_read(const char *haproxy, const char *const *paths);

#endif
