/* One line for each change of state. */
#ifndef OG_SERVICE_STATUS_LOG_H
#define OG_SERVICE_STATUS_LOG_H

#include <stdio.h>

/* Control characters become '?', so that no name can forge a line. `log` may be NULL. */
void og_log(FILE *log, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
