#include "service/status/log.h"

#include <ctype.h>
#include <stdarg.h>

void og_log(FILE *log, const char *format, ...)
{
    char line[1024];
    va_list arguments;

    if (log == NULL)
        return;
    va_start(arguments, format);
    vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    for (char *at = line; *at != '\0'; at++)
        if (iscntrl((unsigned char)*at))
            *at = '?';
    fprintf(log, "ossl-gpud: %s\n", line);
    fflush(log);
}
