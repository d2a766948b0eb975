/* Arrays indexed by an id that the client picks, which grow with the highest id in use. */
#ifndef OG_SERVICE_PEERS_ID_TABLE_H
#define OG_SERVICE_PEERS_ID_TABLE_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Returns the table, with `id` inside it and new entries zeroed; or NULL, leaving it as it was. */
static inline void *og_id_table_reach(void *table, uint32_t *length, size_t entry_bytes,
                                      uint32_t id)
{
    uint32_t grown_length = 16;

    if (id < *length)
        return table;
    while (grown_length <= id)
        grown_length *= 2;
    char *grown = realloc(table, grown_length * entry_bytes);
    if (grown != NULL) {
        memset(grown + *length * entry_bytes, 0, (grown_length - *length) * entry_bytes);
        *length = grown_length;
    }
    return grown;
}

#endif
