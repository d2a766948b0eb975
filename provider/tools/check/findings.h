/* What the check prints. Whatever the texts hold, each stays on its line. */
#ifndef OG_TOOLS_CHECK_FINDINGS_H
#define OG_TOOLS_CHECK_FINDINGS_H

#include <stdbool.h>

/* Before the first finding. The whole output is then one JSON object. */
void og_findings_use_json(void);

/* The findings of children that are forked later count too. */
void og_findings_include_children(void);

void og_pass(const char *subject, const char *finding);
/* Offload works, but not as well as it could, or not for certain. */
void og_warn(const char *subject, const char *finding, const char *fix);
/* The device is not used, or the program is at risk. Returns false. */
bool og_fail(const char *subject, const char *finding, const char *fix);

/* Prints the verdict, and returns the exit status. */
int og_conclude(bool warnings_fail);

#endif
