/*
 * Each input is one connection's life: messages, requests and scribbles on its region. The service
 * must go on answering a bystander, keep the backend's rules, and let go of all that it was sent.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "tests/aes/fake_aes.h"
#include "tests/fuzz/fuzz.h"

enum {
    PAGE_BYTES = 4096,
    SETTLING_US = 100,
    SETTLING_TRIES = 100,
};

static const struct og_cheap_key bystanders_key = {.secret = 0xb5};
static struct og_peer bystander, peer;

static int make_descriptor(struct og_fuzz_input *input, unsigned type)
{
    uint8_t choice = og_fuzz_byte(input);

    if (choice >= 248)
        type = choice % (OG_MESSAGE_MEMORY_DROP + 1);
    if (type == OG_MESSAGE_WAKER_ADD)
        return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (type == OG_MESSAGE_MEMORY_ADD)
        return og_region_memory(choice % 8 * PAGE_BYTES + (choice % 31 == 0),
                                choice % 29 == 0 ? 0 : F_SEAL_SHRINK | F_SEAL_GROW);
    return -1;
}

/* Lets later requests find what was sent. */
static void settle(const _Atomic uint32_t *word, uint32_t tag)
{
    for (int i = 0;
         i < SETTLING_TRIES && *word >> 8 != tag && peer.region->notices.state != OG_SERVICE_CLOSED;
         i++)
        usleep(SETTLING_US);
}

static void send_message(struct og_fuzz_input *input)
{
    static struct og_key_message message[2];
    const struct og_message *header = &message->header;
    unsigned type = OG_MESSAGE_DOORBELL + og_fuzz_byte(input) % 7;
    size_t length = type == OG_MESSAGE_KEY_ADD ? sizeof(*message) : sizeof(*header);
    struct og_cheap_key key = {.secret = og_fuzz_byte(input) % 8};
    uint32_t id = og_fuzz_number(input);

    /* A key that breaks the device would take the bystander's with it. */
    key.kind = og_fuzz_number(input) % OG_FAKE_KEY_TOO_BIG;
    key.is_public = og_fuzz_byte(input) % 4 == 3;
    og_cheap_key_message(key, message);
    message->header = og_message_make(type, id, id + 1);
    uint8_t damage = og_fuzz_byte(input);
    if (damage >= 252) {
        length = og_fuzz_number(input) % sizeof(message);
    } else if (damage >= 240) {
        size_t place = og_fuzz_byte(input);
        place = place < 32 ? place : offsetof(struct og_key_message, n) + 4 * place + 3;
        ((uint8_t *)message)[place] = og_fuzz_byte(input);
    }

    int descriptor = make_descriptor(input, type);
    og_peer_send(&peer, message, length, descriptor);
    if (descriptor >= 0)
        close(descriptor);
    if (header->type == OG_MESSAGE_KEY_ADD && header->id < OG_KEY_IDS)
        settle(&peer.region->keys[header->id], header->tag);
    if (header->type == OG_MESSAGE_MEMORY_ADD && header->id < OG_MEMORY_IDS)
        settle(&peer.region->memories[header->id], header->tag);
}

static uint32_t tag_for(struct og_fuzz_input *input, uint32_t id)
{
    return og_fuzz_byte(input) < 224 ? id + 1 : (uint32_t)og_fuzz_number(input);
}

static struct og_aes_place make_place(struct og_fuzz_input *input)
{
    struct og_aes_place place = {.id = og_fuzz_number(input)};

    place.tag = tag_for(input, place.id);
    place.offset = og_fuzz_number(input);
    return place;
}

static void publish_request(struct og_fuzz_input *input, bool aes)
{
    uint16_t slot = og_fuzz_number(input) % OG_SLOTS;
    struct og_aes_request job = {0};
    struct og_request request = {.operation = aes ? OG_AES_256_CTR : og_fuzz_number(input)};

    request.length = og_fuzz_byte(input) < 224 ? 256 : og_fuzz_number(input);
    request.key_id = og_fuzz_number(input);
    request.key_tag = tag_for(input, request.key_id);
    request.waker_id = og_fuzz_number(input);
    request.waker_tag = og_fuzz_byte(input) < 192 ? 0 : tag_for(input, request.waker_id);
    job.key[0] = og_fuzz_byte(input); /* also the top byte of an RSA operand */
    if (aes) {
        job.length = og_fuzz_number(input);
        job.destination = make_place(input);
        if (og_fuzz_byte(input) % 2 == 1)
            job.source = make_place(input);
    }
    memcpy(peer.region->slots[slot].input, &job, sizeof(job));
    og_peer_publish(&peer, slot, request);
}

static void scribble(struct og_fuzz_input *input)
{
    uint8_t target = og_fuzz_byte(input);
    uint64_t place = og_fuzz_number(input);
    uint64_t value = og_fuzz_number(input);

    if (target < 32)
        peer.region->published = peer.published += value;
    else if (target < 128)
        peer.region->ring[(peer.published - place) % OG_SLOTS] = value;
    else if (target < 192)
        peer.region->slots[place % OG_SLOTS].state = value;
    else
        ((volatile uint8_t *)peer.region)[place % sizeof(*peer.region)] = value;
}

static void start_service(void)
{
    og_fake_aes_prepare();
    og_rig.options.max_memories = 4;
    og_rig.options.waiting = OG_WAITING_NAP;
    OG_REQUIRE(og_rig_start(OG_SERVICE_READY));
    OG_REQUIRE(og_peer_open(&bystander, og_rig.socket) == OG_WELCOME_ACCEPTED);
    OG_REQUIRE(og_peer_add_key(&bystander, bystanders_key) == OG_KEY_STATE_READY);
}

/* So that the shortest request can already reach the device. */
static void furnish_peer(void)
{
    OG_REQUIRE(og_peer_open(&peer, og_rig.socket) == OG_WELCOME_ACCEPTED);
    close(og_peer_add_waker(&peer, 0));
    for (uint32_t id = 0; id < 2; id++) {
        const struct og_message message = og_message_make(OG_MESSAGE_MEMORY_ADD, id, id + 1);
        int memory = og_region_memory(PAGE_BYTES, F_SEAL_SHRINK | F_SEAL_GROW);
        og_peer_send(&peer, &message, sizeof(message), memory);
        close(memory);
        settle(&peer.region->memories[id], id + 1);
    }
    OG_REQUIRE(og_peer_add_key(&peer, (struct og_cheap_key){0}) == OG_KEY_STATE_READY);
}

static void check_bystander(void)
{
    og_peer_submit(&bystander, 0, bystanders_key);
    OG_REQUIRE(og_peer_gets_result(&bystander, 0, bystanders_key));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct og_fuzz_input input = {data, size};

    if (bystander.region == NULL)
        start_service();
    furnish_peer();
    while (input.size > 0) {
        unsigned step = og_fuzz_byte(&input) % 16;
        if (step < 7)
            send_message(&input);
        else if (step < 14)
            publish_request(&input, step >= 11);
        else if (step == 14)
            scribble(&input);
        else
            check_bystander();
    }
    check_bystander();
    og_peer_close(&peer);
    OG_REQUIRE(og_rig_await("clients", 1) && og_rig_await("wakers", 0));
    OG_REQUIRE(og_await_value(&og_fake.keys, 1) && og_await_value(&og_fake_aes.memories, 0));
    OG_REQUIRE(og_fake.broken_rules == 0 && og_fake.open_attempts == 1);
    return 0;
}
