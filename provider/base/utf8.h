/* Reading text that others chose, which need not be UTF-8. */
#ifndef OG_BASE_UTF8_H
#define OG_BASE_UTF8_H

#include <stddef.h>
#include <string.h>

#include <openssl/asn1.h>

enum {
    OG_LONGEST_UTF8 = 4,
};

/* Reads the first character, and returns its length in bytes. 0 if that is not valid UTF-8. */
static inline size_t og_utf8_read(const char *text, unsigned long *character)
{
    int length =
        UTF8_getc((const unsigned char *)text, (int)strnlen(text, OG_LONGEST_UTF8), character);

    /* Some versions of OpenSSL accept surrogates, and numbers beyond Unicode's last. */
    if (length <= 0 || *character > 0x10ffff || (*character & ~0x7ffUL) == 0xd800)
        return 0;
    return (size_t)length;
}

#endif
