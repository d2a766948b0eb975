/* A systemd service, read from its files, since no systemd runs under --root. */
#ifndef OG_TOOLS_ENABLE_UNIT_H
#define OG_TOOLS_ENABLE_UNIT_H

#include "tools/enable/tree.h"

/* It sorts after the operator's drop-ins, whose OPENSSL_CONF it includes. */
#define OG_DROP_IN "zz-ossl-gpu.conf"

struct og_unit {
    const char *name;     /* ends in .service; never an alias */
    const char *stem;     /* the part before the @ or the suffix */
    const char *instance; /* empty for a template, and NULL without an @ */
    const char *text;     /* its file and drop-ins, except ours; NULL if it is absent or masked */
    const char *later;    /* those of its drop-ins that come after ours */
};

/* False unless `given` is a service's name, with or without the suffix. */
bool og_unit_find(const char *given, struct og_unit *unit);

/* The first word of the setting in force, or NULL if there is none. */
const char *og_unit_setting(const struct og_unit *unit, const char *key);

/* All the words in force of a setting that is a list. */
struct og_list og_unit_words(const struct og_unit *unit, const char *key);

/* The value that the unit gives a variable, or NULL. `is_from_file` may be NULL. */
const char *og_unit_variable(const struct og_unit *unit, const char *name, bool *is_from_file);

/* The words of the ExecStart= in force, with its variables replaced. */
struct og_list og_unit_command(const struct og_unit *unit);

/* As one word of a unit's file. `text` must have no control character. */
const char *og_unit_quote(const char *text);

#endif
