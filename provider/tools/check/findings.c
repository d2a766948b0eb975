#include "tools/check/findings.h"

#include <stdio.h>
#include <stdlib.h>

static unsigned warnings, failures;

static void print_line(const char *level, const char *subject, const char *text)
{
    printf("%-4s  %-11s  ", level, subject);
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at < ' ' || *at == 0x7f) {
            printf("\\x%02x", *at);
        } else if (at[0] == 0xc2 && at[1] == 0xa0) {
            /* It comes with text pasted from a web page, and looks like a space. */
            fputs("<no-break space>", stdout);
            at++;
        } else {
            putchar(*at);
        }
    }
    putchar('\n');
    fflush(stdout);
}

void og_pass(const char *subject, const char *finding)
{
    print_line("ok", subject, finding);
}

void og_warn(const char *subject, const char *finding, const char *fix)
{
    warnings++;
    print_line("warn", subject, finding);
    print_line("", "  fix:", fix);
}

bool og_fail(const char *subject, const char *finding, const char *fix)
{
    failures++;
    print_line("FAIL", subject, finding);
    print_line("", "  fix:", fix);
    return false;
}

int og_conclude(bool warnings_fail)
{
    if (failures + warnings == 0)
        puts("\nOffload is on.");
    else
        printf("\n%u failure%s, %u warning%s.\n", failures, failures == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    return failures > 0 || (warnings_fail && warnings > 0) ? EXIT_FAILURE : EXIT_SUCCESS;
}
