#include "tools/check/findings.h"

#include <stdlib.h>

#include "tools/status/text.h"

static unsigned findings, warnings, failures;
static bool uses_json;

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
    printf("%s{\"level\": \"%s\", \"subject\": \"%s\", \"text\": ", findings > 0 ? ", " : "", level,
           subject);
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
    findings++;
    fflush(stdout);
}

void og_pass(const char *subject, const char *finding)
{
    print("ok", subject, finding, "");
}

void og_warn(const char *subject, const char *finding, const char *fix)
{
    warnings++;
    print("warn", subject, finding, fix);
}

bool og_fail(const char *subject, const char *finding, const char *fix)
{
    failures++;
    print(uses_json ? "fail" : "FAIL", subject, finding, fix);
    return false;
}

int og_conclude(bool warnings_fail)
{
    const bool passed = failures == 0 && !(warnings_fail && warnings > 0);

    if (uses_json)
        printf("], \"failures\": %u, \"warnings\": %u, \"passed\": %s}\n", failures, warnings,
               passed ? "true" : "false");
    else if (failures + warnings == 0)
        puts("\nOffload is on.");
    else
        printf("\n%u failure%s, %u warning%s.\n", failures, failures == 1 ? "" : "s", warnings,
               warnings == 1 ? "" : "s");
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
