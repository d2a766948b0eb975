#include "tools/check/findings.h"

#include <stdlib.h>
#include <string.h>

#include "tools/check/scratch.h"
#include "tools/status/text.h"

static struct counts {
    unsigned findings, warnings, failures;
} *counts = &(struct counts){0};
static bool uses_json;

void og_findings_include_children(void)
{
    counts = memcpy(og_shared_memory(sizeof(*counts)), counts, sizeof(*counts));
}

void og_findings_use_json(void)
{
    uses_json = true;
    fputs("{\"findings\": [", stdout);
    fflush(stdout);
}

static void print_line(const char *level, const char *subject, const char *text)
{
    printf("%-4s  %-11s  ", level, subject);
    og_print_plain(stdout, text);
    putchar('\n');
}

static void print_object(const char *level, const char *subject, const char *text, const char *fix)
{
    printf("%s{\"level\": \"%s\", \"subject\": \"%s\", \"text\": ",
           counts->findings > 0 ? ", " : "", level, subject);
    og_print_json_string(stdout, text);
    fputs(", \"fix\": ", stdout);
    og_print_json_string(stdout, fix);
    putchar('}');
}

static void print(const char *level, const char *subject, const char *text, const char *fix)
{
    if (uses_json)
        print_object(level, subject, text, fix);
    else
        print_line(level, subject, text);
    if (!uses_json && fix[0] != '\0')
        print_line("", "  fix:", fix);
    counts->findings++;
    fflush(stdout);
}

void og_pass(const char *subject, const char *finding)
{
    print("ok", subject, finding, "");
}

void og_warn(const char *subject, const char *finding, const char *fix)
{
    counts->warnings++;
    print("warn", subject, finding, fix);
}

bool og_fail(const char *subject, const char *finding, const char *fix)
{
    counts->failures++;
    print(uses_json ? "fail" : "FAIL", subject, finding, fix);
    return false;
}

int og_conclude(bool warnings_fail)
{
    const bool passed = counts->failures == 0 && !(warnings_fail && counts->warnings > 0);

    if (uses_json)
        printf("], \"failures\": %u, \"warnings\": %u, \"passed\": %s}\n", counts->failures,
               counts->warnings, passed ? "true" : "false");
    else if (counts->failures + counts->warnings == 0)
        puts("\nOffload is on.");
    else
        printf("\n%u failure%s, %u warning%s.\n", counts->failures,
               counts->failures == 1 ? "" : "s", counts->warnings,
               counts->warnings == 1 ? "" : "s");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
