/* Printing texts that others chose, such as a program's name, so that they stay text. */
#ifndef OG_TOOLS_STATUS_TEXT_H
#define OG_TOOLS_STATUS_TEXT_H

#include <stdio.h>

/* The output is UTF-8 whatever the text. A byte that is no part of UTF-8 counts as Latin-1. */

/* Without quotes. Control characters become \xNN. Returns the width. */
int og_print_plain(FILE *out, const char *text);
/* These two add the quotes. The second is for Prometheus, where control characters are spaces. */
void og_print_json_string(FILE *out, const char *text);
void og_print_label_value(FILE *out, const char *text);

/* Prints one line on standard error, and returns `status`. */
int og_complain(const char *message, int status);

#endif
