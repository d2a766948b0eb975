#include "service/network/frames.h"

#include <stdbool.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "parts are copied as they are");

enum {
    TAG_LIMIT = 1 << 24,
};

/* Of a type's first part. Only BATCH and ANSWERS have more. */
static const size_t first_part_bytes[OG_FRAME_TYPES] = {
    [OG_FRAME_STATE] = sizeof(struct og_wire_state),
    [OG_FRAME_PING] = sizeof(struct og_wire_ping),
    [OG_FRAME_KEY] = sizeof(struct og_wire_key),
    [OG_FRAME_KEY_STATE] = sizeof(struct og_wire_key_state),
    [OG_FRAME_KEY_DROP] = sizeof(struct og_wire_key_name),
    [OG_FRAME_BATCH] = sizeof(struct og_wire_batch),
    [OG_FRAME_ANSWERS] = sizeof(struct og_wire_batch),
};

static bool names_a_key(const struct og_frame *frame)
{
    struct og_wire_key_name name;

    og_wire_get(frame->payload, &name, sizeof(name));
    return name.id < OG_KEY_IDS && name.tag != 0 && name.tag < TAG_LIMIT;
}

/* Requests and answers both end with the length of the number that follows them. */
static bool is_filled_by_items(const struct og_frame *frame, size_t item_bytes)
{
    struct og_wire_batch batch;
    size_t used = sizeof(batch);

    og_wire_get(frame->payload, &batch, sizeof(batch));
    for (uint32_t i = 0; i < batch.count; i++) {
        uint16_t length;
        used += item_bytes;
        if (used > frame->length)
            return false;
        og_wire_get(frame->payload + used - sizeof(length), &length, sizeof(length));
        if (length > OG_NUMBER_BYTES)
            return false;
        used += length;
    }
    return used == frame->length && batch.count > 0 && batch.number < OG_FRAME_MOST_BATCHES;
}

static bool is_sound(const struct og_frame *frame)
{
    switch (frame->type) {
    case OG_FRAME_STATE:
    case OG_FRAME_PING:
        return frame->length == first_part_bytes[frame->type];
    case OG_FRAME_BATCH:
        return is_filled_by_items(frame, sizeof(struct og_wire_request));
    case OG_FRAME_ANSWERS:
        return is_filled_by_items(frame, sizeof(struct og_wire_answer));
    default:
        return frame->length == first_part_bytes[frame->type] && names_a_key(frame);
    }
}

enum og_frame_result og_frame_parse(const uint8_t *bytes, size_t available, struct og_frame *frame)
{
    struct og_frame_header header;

    if (available < sizeof(header))
        return OG_FRAME_PARTIAL;
    const uint8_t *payload = og_wire_get(bytes, &header, sizeof(header));
    if (header.version != OG_FRAME_VERSION)
        return OG_FRAME_OTHER_VERSION;
    if (header.type == 0 || header.type >= OG_FRAME_TYPES ||
        header.length < first_part_bytes[header.type] || header.length > OG_FRAME_MOST_PAYLOAD)
        return OG_FRAME_MALFORMED;
    if (available - sizeof(header) < header.length)
        return OG_FRAME_PARTIAL;
    *frame = (struct og_frame){header.type, payload, header.length};
    return is_sound(frame) ? OG_FRAME_WHOLE : OG_FRAME_MALFORMED;
}
