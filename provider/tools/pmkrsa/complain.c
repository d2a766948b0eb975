#include "tools/pmkrsa/complain.h"

#include <ctype.h>
#include <limits.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_flag has_complained = ATOMIC_FLAG_INIT;
static char complaint[2 * PATH_MAX];

bool og_complain(const char *format, ...)
{
    va_list arguments;

    if (atomic_flag_test_and_set(&has_complained))
        return false;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof(complaint), format, arguments);
    va_end(arguments);
    return false;
}

void og_print_complaint(void)
{
    for (char *letter = complaint; *letter != '\0'; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    fprintf(stderr, "pmkrsa: %s\n", complaint);
}
