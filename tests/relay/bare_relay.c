#include "tests/relay/bare_relay.h"

#include <signal.h>
#include <unistd.h>

struct og_tls *og_bare_credentials(const char *label, struct og_certificate_order order)
{
    const struct og_tls_files files = og_certificate_issue(label, order);

    signal(SIGPIPE, SIG_IGN);
    return og_tls_start(&files, stderr);
}

int og_bare_connect(const char *address)
{
    struct og_ip_addresses found;
    struct og_endpoint endpoint;

    if (!og_endpoint_parse(address, &endpoint))
        return -1;
    og_endpoint_resolve(&endpoint, &found);
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const struct timeval patience = {.tv_sec = OG_PATIENCE_NS / OG_NS_PER_S};
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    if (connect(connection, &found.each[0].any, sizeof(found.each[0].v4)) == 0)
        return connection;
    close(connection);
    return -1;
}

int og_bare_open(struct og_channel *channel, struct og_tls *tls, const char *address)
{
    struct og_frame frame;

    if (!og_channel_open(channel, tls, og_bare_connect(address), OG_TEST_HOST) ||
        og_channel_shake_hands(channel) != 0 || !og_bare_receive(channel, &frame))
        return -1;
    int welcome = frame.type == OG_FRAME_STATE ? frame.payload[0] : -1;
    og_channel_consume(channel, &frame);
    return welcome;
}

void og_bare_write(struct og_channel *channel, const void *bytes, size_t length)
{
    memcpy(channel->out.bytes, bytes, length);
    channel->out = (struct og_channel_buffer){channel->out.bytes, 0, length};
    og_channel_flush(channel);
}

void og_bare_send(struct og_channel *channel, enum og_frame_type type, const void *payload,
                  size_t length)
{
    if (og_channel_put(channel, type, payload, length))
        og_channel_flush(channel);
}

bool og_bare_receive(struct og_channel *channel, struct og_frame *frame)
{
    const uint64_t deadline_ns = og_now_ns() + OG_PATIENCE_NS;

    for (; !og_channel_peek(channel, frame); channel->readable = true)
        if (channel->failure != NULL || og_now_ns() > deadline_ns)
            return false;
    return true;
}

bool og_bare_await_hang_up(struct og_channel *channel)
{
    struct og_frame frame;

    while (og_bare_receive(channel, &frame))
        og_channel_consume(channel, &frame);
    return channel->failure != NULL;
}

void og_bare_send_key(struct og_channel *channel, struct og_cheap_key key)
{
    struct og_key_message message;

    og_cheap_key_message(key, &message);
    struct og_wire_key wire = {
        .name = {key.id, key.id + 1}, .e = message.e, .p = {key.secret}, .qinv = {key.kind}};
    memcpy(wire.n, message.n, sizeof(wire.n));
    og_bare_send(channel, OG_FRAME_KEY, &wire, sizeof(wire));
}

int og_bare_add_key(struct og_channel *channel, struct og_cheap_key key)
{
    struct og_wire_key_state answer;
    struct og_frame frame;

    og_bare_send_key(channel, key);
    if (!og_bare_receive(channel, &frame) || frame.type != OG_FRAME_KEY_STATE)
        return 0;
    og_wire_get(frame.payload, &answer, sizeof(answer));
    og_channel_consume(channel, &frame);
    return answer.name.id == key.id ? (int)answer.state : 0;
}

/* Every byte of an input is this, so that an answer in the wrong place shows. */
static uint8_t input_byte(uint32_t number, uint32_t index)
{
    return (number * 7 + index) % OG_CHEAP_MODULUS_TOP;
}

void og_bare_send_batch(struct og_channel *channel, uint32_t number, struct og_cheap_key key,
                        uint32_t count)
{
    const struct og_wire_request request = {key.id + 1, key.id,
                                            og_cheap_request(key, OG_RSA_PRIVATE).length};
    uint8_t *at = og_channel_reserve(channel, OG_FRAME_MOST_PAYLOAD);

    if (at == NULL)
        return;
    at = og_wire_put(at, &(struct og_wire_batch){number, count}, sizeof(struct og_wire_batch));
    for (uint32_t i = 0; i < count; i++, at += request.length) {
        at = og_wire_put(at, &request, sizeof(request));
        memset(at, input_byte(number, i), request.length);
    }
    og_channel_commit(channel, OG_FRAME_BATCH, at);
    og_channel_flush(channel);
}

int og_bare_await_batch(struct og_channel *channel, struct og_cheap_key key)
{
    const uint32_t length = og_cheap_request(key, OG_RSA_PRIVATE).length;
    struct og_wire_batch header;
    struct og_frame frame;
    int common = 0;
    bool right = true;

    if (!og_bare_receive(channel, &frame) || frame.type != OG_FRAME_ANSWERS)
        return 0;
    const uint8_t *at = og_wire_get(frame.payload, &header, sizeof(header));
    for (uint32_t i = 0; i < header.count; i++) {
        struct og_wire_answer answer;
        at = og_wire_get(at, &answer, sizeof(answer));
        right &= (i == 0 || answer.answer == common) &&
                 answer.length == (answer.answer == OG_ANSWER_GOOD ? length : 0);
        common = answer.answer;
        for (size_t j = 0; j < answer.length; j++)
            right &= *at++ == (input_byte(header.number, i) ^ OG_CHEAP_MODULUS_FILL ^ key.secret);
    }
    og_channel_consume(channel, &frame);
    return right ? common : 0;
}

int og_bare_call(struct og_channel *channel, struct og_cheap_key key)
{
    og_bare_send_batch(channel, 0, key, 1);
    return og_bare_await_batch(channel, key);
}
