#ifndef OG_TOOLS_RUN_SUMMARY_H
#define OG_TOOLS_RUN_SUMMARY_H

#include <stdio.h>

/* One line from the provider's log: what was offloaded, or why nothing was and what to change. */
const char *og_summarise(FILE *log);

#endif
