/* The one line that tells why pmkrsa failed. */
#ifndef OG_PMKRSA_COMPLAIN_H
#define OG_PMKRSA_COMPLAIN_H

#include <stdbool.h>

/* Keeps the first complaint of any thread. Returns false. */
__attribute__((format(printf, 1, 2))) bool og_complain(const char *format, ...);

/* Once the threads have ended. Control characters, as in a file's name, are shown as "?". */
void og_print_complaint(void);

#endif
