#include "service/relay/key_call.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"

/* As long as a client waits for a key on a device that compiles its kernels first. */
#define PATIENCE_NS (180 * OG_NS_PER_S)
/* For the other upstreams, once one has the key. Until then their share goes to the CPU. */
#define GPU_STRAGGLER_NS (100 * OG_NS_PER_MS)
#define CPU_STRAGGLER_NS (10 * OG_NS_PER_S)

bool og_key_call_init(struct og_key_call *call)
{
    *call = (struct og_key_call){.event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .ended = PTHREAD_COND_INITIALIZER};
    return call->event >= 0;
}

void og_key_call_free(struct og_key_call *call)
{
    close(call->event);
    pthread_cond_destroy(&call->ended);
    pthread_mutex_destroy(&call->lock);
}

static void end_call(struct og_key_call *call, enum og_key_outcome outcome)
{
    call->loading = NULL;
    pthread_mutex_lock(&call->lock);
    call->key = NULL;
    call->outcome = outcome;
    pthread_mutex_unlock(&call->lock);
    pthread_cond_signal(&call->ended);
}

void og_key_call_close(struct og_key_call *call)
{
    pthread_mutex_lock(&call->lock);
    call->is_closed = true;
    pthread_mutex_unlock(&call->lock);
    pthread_cond_signal(&call->ended);
}

enum og_key_outcome og_key_call_run(struct og_key_call *call, struct og_relay_key *key,
                                    bool is_load)
{
    pthread_mutex_lock(&call->lock);
    call->key = key;
    call->is_load = is_load;
    call->outcome = OG_KEY_NOT_NOW;
    eventfd_write(call->event, 1);
    while (call->key != NULL && !call->is_closed)
        pthread_cond_wait(&call->ended, &call->lock);
    enum og_key_outcome outcome = call->outcome;
    pthread_mutex_unlock(&call->lock);
    return outcome;
}

static void note_change(const struct og_upstreams *upstreams, const struct og_relay_key *key)
{
    for (size_t i = 0; i < upstreams->link_count; i++)
        og_key_copies_note_change(&upstreams->links[i]->copies, key->request.key_id);
}

static void remove_key(struct og_key_call *call, struct og_relay_keys *keys,
                       const struct og_upstreams *upstreams, struct og_relay_key *key,
                       enum og_key_outcome outcome)
{
    og_relay_keys_remove(keys, key);
    note_change(upstreams, key);
    end_call(call, outcome);
}

void og_key_call_take(struct og_key_call *call, struct og_relay_keys *keys,
                      const struct og_upstreams *upstreams, uint64_t now_ns)
{
    eventfd_t calls;

    if (eventfd_read(call->event, &calls) != 0)
        return;
    pthread_mutex_lock(&call->lock);
    struct og_relay_key *key = call->key;
    bool is_load = call->is_load;
    pthread_mutex_unlock(&call->lock);

    if (!is_load) {
        remove_key(call, keys, upstreams, key, OG_KEY_NOT_NOW);
    } else if (!og_relay_keys_add(keys, key)) {
        end_call(call, OG_KEY_NO_MEMORY);
    } else {
        note_change(upstreams, key);
        call->loading = key;
        call->give_up_ns = now_ns + PATIENCE_NS;
    }
}

bool og_key_call_judge(struct og_key_call *call, struct og_relay_keys *keys,
                       const struct og_upstreams *upstreams, uint64_t now_ns)
{
    bool said[OG_KEY_STATE_REFUSED + 1] = {false};

    if (call->loading == NULL)
        return false;
    for (size_t i = 0; i < upstreams->link_count; i++) {
        const struct og_upstream_link *link = upstreams->links[i];
        int state = og_key_copies_state(&link->copies, call->loading);
        said[state] |= og_upstream_link_is_usable(link, now_ns);
        if (state == OG_KEY_STATE_READY)
            call->give_up_ns =
                og_min(call->give_up_ns,
                       now_ns + (link->said.device_is_cpu ? CPU_STRAGGLER_NS : GPU_STRAGGLER_NS));
    }
    if (said[0] && now_ns < call->give_up_ns)
        return false;
    if (said[OG_KEY_STATE_READY]) {
        end_call(call, OG_KEY_LOADED);
        return false;
    }
    remove_key(call, keys, upstreams, call->loading,
               said[OG_KEY_STATE_REFUSED]       ? OG_KEY_INCONSISTENT
               : said[OG_KEY_STATE_UNSUPPORTED] ? OG_KEY_UNSUPPORTED
                                                : OG_KEY_NOT_NOW);
    return true;
}
