/*
 * Each input is a run of frames, mostly well formed, that goes to the parser alone and then to one
 * end of a connection. An upstream must go on answering a bystander and let go of all that it was
 * sent. A relay must keep its count of what is unanswered.
 */
#include "base/bounds.h"
#include "service/relay/link.h"
#include "tests/fuzz/fuzz.h"
#include "tests/relay/bare_relay.h"

enum {
    KEY_BYTES = 256,
    MOST_ITEMS = 16,
};

static const struct og_cheap_key bystanders_key = {.secret = 0xb5};
static char address[OG_IP_TEXT_BYTES];
static struct og_tls *credentials;
static struct og_channel bystander;

static uint8_t *put_items(struct og_fuzz_input *input, enum og_frame_type type, uint8_t *at)
{
    const struct og_wire_batch batch = {og_fuzz_number(input),
                                        1 + og_fuzz_number(input) % MOST_ITEMS};

    at = og_wire_put(at, &batch, sizeof(batch));
    for (uint32_t i = 0; i < batch.count; i++) {
        const uint16_t number = og_fuzz_number(input);
        uint16_t length = type == OG_FRAME_BATCH || number == OG_ANSWER_GOOD ? KEY_BYTES : 0;
        if (og_fuzz_byte(input) >= 248)
            length = og_fuzz_number(input) % (OG_NUMBER_BYTES + 2);
        if (type == OG_FRAME_BATCH)
            at = og_wire_put(at, &(struct og_wire_request){number + 1, number, length},
                             sizeof(struct og_wire_request));
        else
            at = og_wire_put(at, &(struct og_wire_answer){number, length},
                             sizeof(struct og_wire_answer));
        at = (uint8_t *)memset(at, og_fuzz_byte(input), length) + length;
    }
    return at;
}

static uint8_t *put_payload(struct og_fuzz_input *input, enum og_frame_type type, uint8_t *at)
{
    const uint32_t id = og_fuzz_number(input);
    struct og_wire_key key = {.name = {id, id + 1}, .e = 3};

    switch (type) {
    case OG_FRAME_BATCH:
    case OG_FRAME_ANSWERS:
        return put_items(input, type, at);
    case OG_FRAME_KEY:
        /* A key that breaks the device would take the bystander's with it. */
        key.qinv[0] = og_fuzz_number(input) % OG_FAKE_KEY_TOO_BIG;
        key.p[0] = og_fuzz_byte(input) % 8;
        memset(key.n, OG_CHEAP_MODULUS_TOP, KEY_BYTES);
        return og_wire_put(at, &key, sizeof(key));
    case OG_FRAME_KEY_STATE:
        return og_wire_put(at, &(struct og_wire_key_state){key.name, og_fuzz_number(input)},
                           sizeof(struct og_wire_key_state));
    case OG_FRAME_KEY_DROP:
        return og_wire_put(at, &key.name, sizeof(key.name));
    default:
        return og_wire_put(at, &id, sizeof(id));
    }
}

static size_t make_frame(struct og_fuzz_input *input, bool from_relay, uint8_t *bytes)
{
    static const enum og_frame_type usual[2][4] = {
        {OG_FRAME_STATE, OG_FRAME_KEY_STATE, OG_FRAME_ANSWERS, OG_FRAME_ANSWERS},
        {OG_FRAME_PING, OG_FRAME_KEY, OG_FRAME_KEY_DROP, OG_FRAME_BATCH},
    };
    const uint8_t choice = og_fuzz_byte(input);
    struct og_frame_header header = {0, OG_FRAME_VERSION,
                                     usual[from_relay ^ (choice >= 248)][choice % 4]};
    size_t length = put_payload(input, header.type, bytes + sizeof(header)) - bytes;

    header.length = length - sizeof(header);
    og_wire_put(bytes, &header, sizeof(header));
    if (og_fuzz_byte(input) >= 232) {
        size_t place = og_fuzz_byte(input) % 24;
        bytes[place] = og_fuzz_byte(input);
    }
    return length;
}

/* On a copy of the exact size, so that a sanitizer sees any read past the end. */
static void check_parser(const uint8_t *bytes, size_t length)
{
    uint8_t *copy = malloc(og_max(length, 1));
    struct og_frame frame, shorter;

    OG_REQUIRE(copy != NULL);
    if (length > 0 &&
        og_frame_parse(memcpy(copy, bytes, length), length, &frame) == OG_FRAME_WHOLE) {
        size_t whole = sizeof(struct og_frame_header) + frame.length;
        OG_REQUIRE(whole <= length && frame.length <= OG_FRAME_MOST_PAYLOAD);
        OG_REQUIRE(og_frame_parse(copy, whole - 1, &shorter) == OG_FRAME_PARTIAL);
    }
    free(copy);
}

static void try_upstream(struct og_fuzz_input *input, struct og_channel *channel)
{
    static uint8_t bytes[OG_FRAME_MOST_PAYLOAD];

    OG_REQUIRE(og_bare_add_key(channel, (struct og_cheap_key){0}) == OG_KEY_STATE_READY);
    for (int i = 0; i < OG_FRAME_MOST_BATCHES && input->size > 0; i++) {
        size_t length = make_frame(input, true, bytes);
        check_parser(bytes, length);
        og_bare_write(channel, bytes, length);
    }
    shutdown(channel->socket, SHUT_WR);
    OG_REQUIRE(og_bare_await_hang_up(channel));
    og_channel_close(channel);
}

/* The link sends to the real upstream, but hears only the input. */
static void try_relay(struct og_fuzz_input *input, struct og_channel *channel)
{
    static struct og_relay_keys keys;
    static struct og_relay_batch batches[4];
    static struct og_key_message numbers;
    struct og_link_figures figures = {0};
    struct og_upstream_link *link = og_upstream_link_open(channel, &figures, 0);
    size_t sent = 0;

    og_cheap_key_message((struct og_cheap_key){0}, &numbers);
    struct og_relay_key *key = og_relay_key_new(&(struct og_key_numbers){
        numbers.e, numbers.n, numbers.p, numbers.q, numbers.dp, numbers.dq, numbers.qinv});
    keys.last_tags[0] = 0;
    OG_REQUIRE(link != NULL && key != NULL && og_relay_keys_add(&keys, key));
    link->channel.readable = false;
    link->said.state = OG_SERVICE_READY;
    og_upstream_link_exchange(link, &keys, 0);
    for (size_t i = 0; i < 4; i++) {
        batches[i].base.stride = KEY_BYTES;
        for (batches[i].count = 0; batches[i].count <= i; batches[i].count++, sent++)
            batches[i].keys[batches[i].count] = &key->base;
        og_upstream_link_send(link, &batches[i], 0);
    }

    struct og_channel_buffer *in = &link->channel.in;
    while (input->size > 0 && in->end < OG_CHANNEL_BUFFER_BYTES / 2) {
        in->end += make_frame(input, false, in->bytes + in->end);
        og_upstream_link_exchange(link, &keys, 0);
    }
    size_t running = 0;
    for (size_t i = 0; i < 4; i++)
        running += batches[i].running ? batches[i].count : 0;
    OG_REQUIRE(link->operations_out == running && figures.operations <= sent &&
               link->copies.unanswered <= 1);
    og_upstream_link_close(link);
    og_relay_keys_remove(&keys, key);
    og_relay_key_free(key);
}

static void start_service(void)
{
    og_rig_prepare();
    og_rig_listen();
    og_rig.options.relay_silence_ns = 1000 * OG_PATIENCE_NS;
    credentials = og_bare_credentials("web", (struct og_certificate_order){.subject = "web"});
    OG_REQUIRE(og_rig_start(OG_SERVICE_READY) && og_listen_address(og_rig.socket, address));
    OG_REQUIRE(og_bare_open(&bystander, credentials, address) == OG_WELCOME_ACCEPTED);
    OG_REQUIRE(og_bare_add_key(&bystander, bystanders_key) == OG_KEY_STATE_READY);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct og_fuzz_input input = {data, size};
    struct og_channel channel;

    if (credentials == NULL)
        start_service();
    check_parser(data, size);
    OG_REQUIRE(og_bare_open(&channel, credentials, address) == OG_WELCOME_ACCEPTED);
    if (og_fuzz_byte(&input) % 2 == 0)
        try_upstream(&input, &channel);
    else
        try_relay(&input, &channel);
    OG_REQUIRE(og_bare_call(&bystander, bystanders_key) == OG_ANSWER_GOOD);
    OG_REQUIRE(og_rig_await("relays", 1) && og_await_value(&og_fake.keys, 1));
    OG_REQUIRE(og_fake.broken_rules == 0 && og_fake.open_attempts == 1);
    return 0;
}
