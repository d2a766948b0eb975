#include "service/relay/key_copies.h"

#include <stdlib.h>

#include "base/bounds.h"
#include "kernels/common/secret_memory.h"

enum {
    CLASS_BYTES = OG_NUMBER_BYTES / OG_BACKEND_SIZE_CLASSES,
    LAST_TAG = (1 << 24) - 1,
    STATE_MASK = 0xff,
    UNANSWERED = 0x80,
    TO_SEND_AGAIN,
};

struct og_relay_key *og_relay_key_new(const struct og_key_numbers *numbers)
{
    struct og_relay_key *key = calloc(1, sizeof(*key));
    struct og_wire_key *secret = key != NULL ? og_secret_alloc(sizeof(*secret)) : NULL;
    size_t length = OG_NUMBER_BYTES;

    if (secret == NULL) {
        free(key);
        return NULL;
    }
    secret->e = numbers->e;
    memcpy(secret->n, numbers->n, OG_NUMBER_BYTES);
    memcpy(secret->p, numbers->p, OG_NUMBER_BYTES);
    memcpy(secret->q, numbers->q, OG_NUMBER_BYTES);
    memcpy(secret->dp, numbers->dp, OG_NUMBER_BYTES);
    memcpy(secret->dq, numbers->dq, OG_NUMBER_BYTES);
    memcpy(secret->qinv, numbers->qinv, OG_NUMBER_BYTES);
    while (length > 1 && numbers->n[length - 1] == 0)
        length--;
    key->secret = secret;
    key->request.length = length;
    for (size_t kind = 0; kind < OG_BATCH_KINDS; kind++)
        key->base.size_class[kind] = (length - 1) / CLASS_BYTES;
    return key;
}

void og_relay_key_free(struct og_relay_key *key)
{
    og_secret_free(key->secret, sizeof(*key->secret));
    free(key);
}

bool og_relay_keys_add(struct og_relay_keys *keys, struct og_relay_key *key)
{
    uint32_t id = keys->first_free;

    while (id < OG_KEY_IDS && keys->by_id[id] != NULL)
        id++;
    if (id == OG_KEY_IDS)
        return false;
    keys->by_id[id] = key;
    keys->last_tags[id] = keys->last_tags[id] % LAST_TAG + 1;
    keys->first_free = id + 1;
    keys->end = og_max(keys->end, id + 1);
    key->secret->name = (struct og_wire_key_name){id, keys->last_tags[id]};
    key->request.key_id = id;
    key->request.key_tag = keys->last_tags[id];
    return true;
}

void og_relay_keys_remove(struct og_relay_keys *keys, const struct og_relay_key *key)
{
    keys->by_id[key->request.key_id] = NULL;
    keys->first_free = og_min(keys->first_free, key->request.key_id);
}

void og_key_copies_note_change(struct og_key_copies *copies, uint32_t id)
{
    copies->next_id = og_min(copies->next_id, id);
}

/* False if it has to wait, for room or for answers. */
static bool update_id(struct og_key_copies *copies, uint32_t id, const struct og_relay_key *key,
                      struct og_channel *channel)
{
    const struct og_wire_key_name held = {id, copies->words[id] >> 8};
    const uint32_t state = copies->words[id] & STATE_MASK;

    /* Its answer brings the update back here. */
    if (state == UNANSWERED)
        return true;
    if (key == NULL) {
        if (held.tag != 0 && !og_channel_put(channel, OG_FRAME_KEY_DROP, &held, sizeof(held)))
            return false;
        copies->words[id] = 0;
    } else if (held.tag != key->request.key_tag || state == TO_SEND_AGAIN) {
        if (copies->unanswered == OG_FRAME_MOST_KEYS ||
            !og_channel_put(channel, OG_FRAME_KEY, key->secret, sizeof(*key->secret)))
            return false;
        copies->words[id] = key->request.key_tag << 8 | UNANSWERED;
        copies->unanswered++;
    }
    return true;
}

bool og_key_copies_update(struct og_key_copies *copies, const struct og_relay_keys *keys,
                          struct og_channel *channel)
{
    while (copies->next_id < keys->end &&
           update_id(copies, copies->next_id, keys->by_id[copies->next_id], channel))
        copies->next_id++;
    return copies->next_id == keys->end && copies->unanswered == 0;
}

bool og_key_copies_take_answer(struct og_key_copies *copies, const struct og_frame *frame)
{
    struct og_wire_key_state answer;

    og_wire_get(frame->payload, &answer, sizeof(answer));
    if (copies->words[answer.name.id] != (answer.name.tag << 8 | UNANSWERED) ||
        answer.state < OG_KEY_STATE_READY || answer.state > OG_KEY_STATE_REFUSED)
        return false;
    copies->words[answer.name.id] = answer.name.tag << 8 | answer.state;
    copies->unanswered--;
    og_key_copies_note_change(copies, answer.name.id);
    return true;
}

/* Not while the key is on its way, nor for one that the upstream can never serve. */
static void change_state(struct og_key_copies *copies, uint32_t id, uint32_t new_state)
{
    uint32_t state = copies->words[id] & STATE_MASK;

    if (state == 0 || (state & UNANSWERED) != 0 || state == OG_KEY_STATE_UNSUPPORTED)
        return;
    copies->words[id] += new_state - state;
    og_key_copies_note_change(copies, id);
}

void og_key_copies_note_absent(struct og_key_copies *copies, uint32_t id)
{
    change_state(copies, id, TO_SEND_AGAIN);
}

void og_key_copies_note_refused(struct og_key_copies *copies, uint32_t id)
{
    change_state(copies, id, OG_KEY_STATE_REFUSED);
}

int og_key_copies_state(const struct og_key_copies *copies, const struct og_relay_key *key)
{
    uint32_t word = copies->words[key->request.key_id];

    return word >> 8 == key->request.key_tag && (word & UNANSWERED) == 0 ? (int)(word & STATE_MASK)
                                                                         : 0;
}
