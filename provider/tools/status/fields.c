#include "tools/status/fields.h"

#include <ctype.h>
#include <string.h>

static bool read_string(const char **json, struct og_span *span)
{
    const char *at = *json;

    if (*at++ != '"')
        return false;
    span->start = at;
    for (; *at != '"'; at++) {
        if (*at == '\\')
            at++;
        if (!isprint((unsigned char)*at))
            return false;
    }
    span->length = (int)(at - span->start);
    *json = at + 1;
    return true;
}

static bool read_number(const char **json, struct og_span *span)
{
    *span = (struct og_span){*json, (int)strspn(*json, "0123456789")};
    *json += span->length;
    return span->length > 0;
}

bool og_status_next_field(const char **json, struct og_status_field *field)
{
    for (;;) {
        for (; **json != '\0' && strchr("{}, ", **json) != NULL; ++*json)
            if (**json == '}')
                field->group.length = 0;
        if (!read_string(json, &field->name))
            return false;
        *json += strspn(*json, ": ");
        if (**json != '{')
            return read_string(json, &field->value) || read_number(json, &field->value);
        field->group = field->name;
    }
}

bool og_span_is(struct og_span span, const char *text)
{
    return (size_t)span.length == strlen(text) && strncmp(span.start, text, span.length) == 0;
}

struct og_span og_status_value(const char *json, const char *name)
{
    struct og_status_field field = {0};

    while (json != NULL && og_status_next_field(&json, &field))
        if (field.group.length == 0 && og_span_is(field.name, name))
            return field.value;
    return (struct og_span){"", 0};
}
