#include "client/request/call.h"

#include <string.h>

#include "client/host/lock.h"
#include "client/request/spin.h"
#include "client/state.h"

/* Four times an H100's 12.5 ms for RSA-8192, and short enough for a handshake to survive it. */
#define SHORT_DEADLINE_NS (50 * OG_NS_PER_MS)
#define LONG_DEADLINE_NS (2 * OG_NS_PER_S)
/* PoCL takes 0.3 s for one RSA-8192 operation, and other callers may be ahead. */
#define CPU_DEVICE_DEADLINE_NS (30 * OG_NS_PER_S)
#define CPU_DEVICE_NS_PER_OPERATION (1500 * OG_NS_PER_MS)
#define LONGEST_DEADLINE_NS (300 * OG_NS_PER_S)

/* A stream passes 5 to 19 MB in this time, so it should learn early that its service has gone. */
#define FIRST_AES_POLL_NS OG_NS_PER_MS
#define LONGEST_POLL_INTERVAL_NS (250 * OG_NS_PER_MS)
/* Beyond this, being woken costs less than 0.4% of the wait. */
#define LONGEST_WAIT_WORTH_A_SPIN_NS (10 * OG_NS_PER_MS)

enum {
    DEADLINE_PER_PREDICTION = 4,
    /* The slowest rates that count as progress: 250 and 2 MB/s. */
    GPU_NS_PER_BYTE = 4,
    CPU_DEVICE_NS_PER_BYTE = 500,
};

static struct og_slot *slot_of(const struct og_call *call, size_t index)
{
    return &call->slots[call->numbers[index]];
}

static uint64_t bit(size_t index)
{
    return UINT64_C(1) << index;
}

bool og_call_open(struct og_call *call, struct og_client *client, size_t count,
                  enum og_patience patience, uint64_t now_ns)
{
    struct og_connection *connection = client->link.connection;

    og_assert_locked();
    memset(call, 0, offsetof(struct og_call, numbers));
    if (connection == NULL || !og_connection_take_slots(connection, call->numbers, count))
        return false;
    connection->references++;
    call->client = client;
    call->connection = connection;
    call->slots = connection->region->slots;
    call->generation = og_generation();
    call->patience = patience;
    call->started_ns = now_ns;
    call->next_poll_ns = now_ns + SHORT_DEADLINE_NS;
    call->given_up = OG_CPU_NONE;
    call->count = count;
    return true;
}

uint8_t *og_call_input(const struct og_call *call, size_t index)
{
    return slot_of(call, index)->input;
}

static void ask(struct og_call *call, size_t index, struct og_request request)
{
    struct og_slot *slot = slot_of(call, index);

    slot->request = request;
    atomic_store_explicit(&slot->state, OG_SLOT_PENDING, memory_order_relaxed);
    call->operation = request.operation;
}

void og_call_ask_rsa(struct og_call *call, size_t index, enum og_operation operation, size_t length,
                     const struct og_item *key, const struct og_item *waker)
{
    ask(call, index,
        (struct og_request){
            .operation = operation,
            .length = length,
            .key_id = key->id,
            .key_tag = key->tag,
            .waker_id = waker == NULL ? 0 : waker->id,
            .waker_tag = waker == NULL ? 0 : waker->tag,
        });
    call->length = og_max(call->length, length);
}

void og_call_ask_aes(struct og_call *call, size_t index, const struct og_aes_request *request)
{
    memcpy(og_call_input(call, index), request, sizeof(*request));
    ask(call, index, (struct og_request){.operation = OG_AES_256_CTR});
    call->length = sizeof(*request);
    call->aes_bytes += request->length;
    call->next_poll_ns = call->started_ns + FIRST_AES_POLL_NS;
}

void og_call_prefetch(const struct og_call *call, size_t index, size_t length, bool with_output)
{
    const struct og_slot *slot = slot_of(call, index);

    __builtin_prefetch(slot, 1);
    for (size_t offset = 0; offset < length; offset += OG_CACHE_LINE) {
        __builtin_prefetch(slot->input + offset, 1);
        if (with_output)
            __builtin_prefetch(slot->output + offset, 1);
    }
}

uint64_t og_call_prediction_ns(const struct og_call *call)
{
    const struct og_service_notices *notices = &call->connection->region->notices;

    if (call->operation == OG_AES_256_CTR || call->length == 0)
        return 0;
    return notices->predicted_us[call->operation][og_size_bucket(call->length)] * OG_NS_PER_US;
}

bool og_call_device_is_cpu(const struct og_call *call)
{
    return call->connection->region->notices.device_is_cpu;
}

bool og_call_is_inherited(const struct og_call *call)
{
    return call->generation != og_generation();
}

void og_call_publish(struct og_call *call, size_t count)
{
    call->predicted_ns = og_call_prediction_ns(call);
    og_lock();
    call->published = count;
    og_connection_publish(call->connection, call->numbers, count);
    if (!og_connection_is_open(call->connection))
        call->given_up = OG_CPU_NO_SERVICE;
    og_unlock();
}

uint64_t og_aes_deadline_ns(const struct og_connection *connection, uint64_t bytes)
{
    return connection->region->notices.device_is_cpu
               ? CPU_DEVICE_DEADLINE_NS + bytes * CPU_DEVICE_NS_PER_BYTE
               : LONG_DEADLINE_NS + bytes * GPU_NS_PER_BYTE;
}

/* Worked out anew at each poll, because a burst deepens the queue after its first requests. */
static uint64_t time_allowed_ns(const struct og_call *call)
{
    uint64_t expected_ns = og_max(call->predicted_ns, og_call_prediction_ns(call));
    uint64_t least_ns = call->patience == OG_PATIENCE_SHORT ? SHORT_DEADLINE_NS : LONG_DEADLINE_NS;

    if (call->operation == OG_AES_256_CTR)
        return og_aes_deadline_ns(call->connection, call->aes_bytes);
    if (og_call_device_is_cpu(call))
        least_ns = CPU_DEVICE_DEADLINE_NS + (call->count - 1) * CPU_DEVICE_NS_PER_OPERATION;
    return og_clamp(DEADLINE_PER_PREDICTION * expected_ns, least_ns, LONGEST_DEADLINE_NS);
}

bool og_call_is_answered(const struct og_call *call)
{
    for (size_t i = 0; i < call->count; i++)
        if (!og_slot_is_done(slot_of(call, i)))
            return false;
    return true;
}

/* The first slot that has no answer, or NULL. */
static struct og_slot *find_unanswered(struct og_call *call)
{
    while (call->answered < call->published && og_slot_is_done(slot_of(call, call->answered)))
        call->answered++;
    return call->answered < call->published ? slot_of(call, call->answered) : NULL;
}

bool og_call_poll(struct og_call *call, uint64_t now_ns)
{
    if (call->given_up != OG_CPU_NONE || find_unanswered(call) == NULL)
        return true;
    if (now_ns < call->next_poll_ns)
        return false;

    const uint64_t deadline_ns = call->started_ns + time_allowed_ns(call);
    og_lock();
    if (call->connection->region->notices.state == OG_SERVICE_CLOSED ||
        !og_connection_is_alive(call->connection, now_ns))
        call->given_up = OG_CPU_NO_SERVICE;
    else if (now_ns >= deadline_ns)
        call->given_up = OG_CPU_DEADLINE;
    og_unlock();

    uint64_t interval_ns =
        og_clamp(og_excess(now_ns, call->started_ns), FIRST_AES_POLL_NS, LONGEST_POLL_INTERVAL_NS);
    call->next_poll_ns = og_min(now_ns + interval_ns, deadline_ns);
    return call->given_up != OG_CPU_NONE;
}

bool og_call_wait(struct og_call *call, uint64_t due_ns, uint64_t until_ns)
{
    struct og_slot *slot = call->given_up == OG_CPU_NONE ? find_unanswered(call) : NULL;

    if (slot == NULL)
        return true;
    uint64_t now_ns = og_now_ns();
    if (due_ns != 0 && due_ns <= og_min(now_ns + LONGEST_WAIT_WORTH_A_SPIN_NS, until_ns) &&
        og_connection_may_spin(call->connection))
        og_spin_around(slot, due_ns, now_ns);
    while (!og_call_poll(call, now_ns = og_now_ns())) {
        if (now_ns >= until_ns)
            return false;
        og_slot_sleep(slot_of(call, call->answered), og_min(call->next_poll_ns, until_ns));
    }
    return true;
}

void og_call_note_progress(struct og_call *call, uint64_t progress_ns)
{
    call->started_ns = og_max(call->started_ns, progress_ns);
}

enum og_cpu_reason og_call_result(struct og_call *call, size_t index, uint8_t **output)
{
    struct og_slot *slot = slot_of(call, index);

    if (!og_slot_is_done(slot))
        return call->given_up != OG_CPU_NONE ? call->given_up : OG_CPU_DEADLINE;
    switch (slot->answer) {
    case OG_ANSWER_GOOD:
        call->got_good_answer = true;
        *output = slot->output;
        return OG_CPU_NONE;
    case OG_ANSWER_KEY_ABSENT:
        return OG_CPU_KEY_LOADING;
    case OG_ANSWER_MEMORY_ABSENT:
        return OG_CPU_NO_SERVICE;
    case OG_ANSWER_QUEUE_FULL:
        return OG_CPU_QUEUE_FULL;
    case OG_ANSWER_CHECK_FAILED:
        return OG_CPU_CHECK_FAILED;
    default:
        return OG_CPU_DEVICE_ERROR;
    }
}

enum og_cpu_reason og_call_aes_result(struct og_call *call, size_t index,
                                      const struct og_aes_label *label)
{
    uint8_t *output = NULL;
    enum og_cpu_reason reason = og_call_result(call, index, &output);

    if (reason == OG_CPU_NONE && memcmp(output, label, sizeof(*label)) != 0)
        return OG_CPU_CHECK_FAILED;
    return reason;
}

void og_call_wipe(struct og_call *call, size_t index)
{
    if (!og_slot_is_done(slot_of(call, index)))
        return;
    og_slot_wipe(slot_of(call, index), call->length);
    call->wiped |= bit(index);
}

void og_call_close(struct og_call *call, uint64_t now_ns)
{
    struct og_connection *connection = call->connection;

    og_assert_locked();
    for (size_t i = 0; i < call->count; i++) {
        if (i < call->published && (call->wiped & bit(i)) == 0)
            og_connection_abandon_slot(connection, call->numbers[i],
                                       call->given_up == OG_CPU_DEADLINE, now_ns);
        else
            og_connection_return_slot(connection, call->numbers[i]);
    }
    if (call->got_good_answer && connection == call->client->link.connection)
        og_link_note_answer(&call->client->link);
    og_connection_release(connection);
    call->connection = NULL;
}
