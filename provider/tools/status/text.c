#include "tools/status/text.h"

#include <stdbool.h>

#include "base/utf8.h"

enum {
    NO_BREAK_SPACE = 0xa0,
};

static unsigned long take_character(const char **text)
{
    unsigned long character = 0;
    size_t length = og_utf8_read(*text, &character);

    if (length == 0)
        return (unsigned char)*(*text)++;
    *text += length;
    return character;
}

static bool is_control(unsigned long character)
{
    return character < ' ' || (character >= 0x7f && character < NO_BREAK_SPACE);
}

static void put_character(FILE *out, unsigned long character)
{
    unsigned char bytes[OG_LONGEST_UTF8];

    fwrite(bytes, 1, UTF8_putc(bytes, sizeof(bytes), character), out);
}

int og_print_plain(FILE *out, const char *text)
{
    int width = 0;

    while (*text != '\0') {
        unsigned long character = take_character(&text);
        /* It comes with text pasted from a web page, and looks like a space. */
        if (character == NO_BREAK_SPACE) {
            width += fprintf(out, "<no-break space>");
        } else if (is_control(character)) {
            width += fprintf(out, "\\x%02lx", character);
        } else {
            put_character(out, character);
            width++;
        }
    }
    return width;
}

static void print_quoted(FILE *out, const char *text, bool is_json)
{
    fputc('"', out);
    while (*text != '\0') {
        unsigned long character = take_character(&text);
        if (character == '"' || character == '\\' || character == '\n')
            fprintf(out, "\\%c", character == '\n' ? 'n' : (int)character);
        else if (is_json && is_control(character))
            fprintf(out, "\\u%04lx", character);
        else
            put_character(out, is_control(character) ? ' ' : character);
    }
    fputc('"', out);
}

void og_print_json_string(FILE *out, const char *text)
{
    print_quoted(out, text, true);
}

void og_print_label_value(FILE *out, const char *text)
{
    print_quoted(out, text, false);
}

int og_complain(const char *message, int status)
{
    fputs("ossl-gpu: ", stderr);
    og_print_plain(stderr, message);
    fputc('\n', stderr);
    return status;
}
