/*
 * A record beside a unit's openssl.cnf lists the files and folders that were made for it, and the
 * groups that it needs. It may be damaged, so a line counts only if `enable` could have written it.
 */
#ifndef OG_TOOLS_ENABLE_RECORD_H
#define OG_TOOLS_ENABLE_RECORD_H

#include "tools/enable/plan.h"

#define OG_GROUPS_FILE "/etc/systemd/system/ossl-gpud.service.d/" OG_DROP_IN

struct og_record {
    struct og_list files, folders, groups; /* folders have no links in their paths */
};

/* The files that are named after the unit are among its own, whether they are listed or not. */
struct og_record og_own_record(const char *unit);
/* Those of all other units, in one. */
struct og_record og_other_records(const char *unit);

/* NULL if an entry has a control character. */
const char *og_record_text(const struct og_record *record);

#endif
