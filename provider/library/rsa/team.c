#include "library/rsa/team.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "base/cores.h"
#include "base/wait.h"
#include "client/host/lock.h"

/* At 2048 bits on a Xeon core. They size runs and teams; results never depend on them. */
#define PRIVATE_NS (400 * OG_NS_PER_US)
#define PUBLIC_NS (20 * OG_NS_PER_US)
#define PADDING_NS OG_NS_PER_US

/* Starting and joining one takes 30 us. */
#define WORTH_A_THREAD_NS (200 * OG_NS_PER_US)
/* About three times an H100's answer to a small batch. */
#define WORTH_A_TRIP_NS OG_NS_PER_MS
/* Of the same order as the provider's load meter's mark. */
#define WORTH_A_CONNECTION_NS (25 * OG_NS_PER_MS)
/* Between runs on the CPU a thread looks whether the device has come. */
#define CPU_RUN_NS (500 * OG_NS_PER_US)
/* A device that keeps a thread waiting this long is slow enough for the CPU's help to count. */
#define WORTH_HELPING_NS (50 * OG_NS_PER_MS)
#define LONGEST_QUEUE_NS (250 * OG_NS_PER_MS)
#define NAP_NS (200 * OG_NS_PER_US)

enum {
    MOST_THREADS = 256,
    ALL_RUNS = OG_CHANNELS * OG_SLOTS / OG_RUN_MESSAGES,
    FEWEST_RUNS = 2,
    /* With this many in flight, a nap loses nothing and spares the service a system call. */
    RUNS_THAT_COVER_A_NAP = 8,
    KEYS_SAMPLED = 16,
    MESSAGES_WORTH_A_COPY = 256,
};

struct team {
    struct og_rsa_call *call;
    uint64_t cpu_ns; /* for one message */
    unsigned bits, cores;
    _Atomic size_t claimed;
    /* Only the caller's thread starts helpers. */
    size_t helper_count;
    pthread_t helpers[MOST_THREADS];
};

struct worker {
    struct team *team;
    const struct og_scheme *scheme;
    bool leads;
    bool device_takes_runs;
    bool holds_run; /* the one after the last in flight is begun and not yet placed */
    uint64_t progress_ns;
    size_t oldest, in_flight, capacity;
    struct og_run *runs;
};

static void *help(void *team);

static void recruit(struct team *team, uint64_t message_ns)
{
    _Atomic unsigned *busy = &team->call->state->busy_threads;
    uint64_t wanted = og_excess(team->call->count, team->claimed) * message_ns / WORTH_A_THREAD_NS;
    sigset_t all, usual;

    wanted = og_min(wanted, og_excess(team->call->count, team->claimed));
    if (team->helper_count >= wanted || *busy >= team->cores)
        return;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    while (team->helper_count < og_min(wanted, team->cores - 1) && *busy < team->cores) {
        (*busy)++;
        if (pthread_create(&team->helpers[team->helper_count], NULL, help, team) != 0) {
            (*busy)--;
            break;
        }
        team->helper_count++;
    }
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static bool claim(const struct worker *worker, struct og_run *run, bool for_device)
{
    struct team *team = worker->team;
    size_t wanted =
        for_device ? OG_RUN_MESSAGES : og_clamp(CPU_RUN_NS / team->cpu_ns, 1, OG_RUN_MESSAGES);
    size_t first = team->claimed < team->call->count ? atomic_fetch_add(&team->claimed, wanted)
                                                     : team->call->count;

    if (first >= team->call->count)
        return false;
    og_run_begin(run, team->call, worker->scheme, first, og_min(wanted, team->call->count - first));
    return true;
}

static struct og_run *run_at(const struct worker *worker, size_t position)
{
    return &worker->runs[(worker->oldest + position) % worker->capacity];
}

/* Threads share the slots evenly, and do not deepen a queue that is long already. */
static bool has_room(const struct worker *worker)
{
    const struct team *team = worker->team;
    const struct og_run *oldest = run_at(worker, 0);
    unsigned scale = og_max(team->bits / 2048, 1);

    if (worker->in_flight < FEWEST_RUNS)
        return true;
    return worker->in_flight < worker->capacity &&
           worker->in_flight * scale * team->call->state->busy_threads < ALL_RUNS &&
           !og_call_device_is_cpu(&oldest->sent) &&
           og_call_prediction_ns(&oldest->sent) < LONGEST_QUEUE_NS;
}

/* False if there is nothing to do but wait. */
static bool place_next(struct worker *worker)
{
    struct team *team = worker->team;
    struct og_run *run = run_at(worker, worker->in_flight);

    if (!worker->holds_run && !(has_room(worker) && claim(worker, run, worker->device_takes_runs)))
        return false;
    enum og_placement placement = og_run_offer(run);
    worker->holds_run = placement == OG_RUN_MUST_WAIT;
    if (worker->holds_run)
        return false;
    worker->device_takes_runs = placement == OG_RUN_PUBLISHED && run->slot_count * 2 >= run->count;
    if (worker->leads)
        recruit(team, worker->device_takes_runs ? PADDING_NS : team->cpu_ns);
    if (placement == OG_RUN_PUBLISHED)
        worker->in_flight++;
    else
        og_run_end(run, OG_CPU_NO_SERVICE);
    return true;
}

static void end_oldest(struct worker *worker)
{
    struct og_run *run = run_at(worker, 0);

    og_run_end(run, OG_CPU_NO_SERVICE);
    worker->oldest++;
    worker->in_flight--;
    /* After a miss the later runs are overdue too, and get no new allowance. */
    if (run->sent.given_up == OG_CPU_NONE)
        worker->progress_ns = og_now_ns();
    else
        worker->device_takes_runs = false;
}

static bool lend_cpu(const struct worker *worker)
{
    struct og_run run;

    if (og_client_offload(worker->team->call->state->channels[0]) != OG_OFFLOAD_AUTO ||
        !claim(worker, &run, false))
        return false;
    og_run_end(&run, OG_CPU_QUICKER);
    return true;
}

static bool oldest_is_settled(struct worker *worker)
{
    struct og_call *sent = &run_at(worker, 0)->sent;

    og_call_note_progress(sent, worker->progress_ns);
    return og_call_poll(sent, og_now_ns());
}

/* Returns after a short while. */
static void await_oldest(struct worker *worker)
{
    struct og_call *sent = &run_at(worker, 0)->sent;
    const uint64_t now_ns = og_now_ns();
    const bool is_slow = now_ns >= sent->started_ns + WORTH_HELPING_NS;

    if (!is_slow && worker->in_flight >= RUNS_THAT_COVER_A_NAP)
        og_nap(NAP_NS);
    else if (!is_slow || !lend_cpu(worker))
        og_call_wait(sent, 0, now_ns + WORTH_HELPING_NS);
}

static void work(struct team *team, bool leads)
{
    struct og_run few[FEWEST_RUNS];
    size_t capacity = og_min(team->call->count / OG_RUN_MESSAGES + FEWEST_RUNS, ALL_RUNS);
    struct og_run *many = capacity > FEWEST_RUNS ? malloc(capacity * sizeof(*many)) : NULL;
    struct og_scheme *copy = team->call->count >= MESSAGES_WORTH_A_COPY
                                 ? og_scheme_copy_for_thread(&team->call->scheme)
                                 : NULL;
    struct worker worker = {
        .team = team,
        .scheme = copy != NULL ? copy : &team->call->scheme,
        .leads = leads,
        .capacity = many != NULL ? capacity : FEWEST_RUNS,
        .runs = many != NULL ? many : few,
    };

    for (;;) {
        if (worker.in_flight > 0 && oldest_is_settled(&worker))
            end_oldest(&worker);
        else if (place_next(&worker))
            continue;
        else if (worker.in_flight > 0)
            await_oldest(&worker);
        else if (worker.holds_run)
            og_nap(NAP_NS);
        else
            break;
    }
    og_scheme_free_copy(copy);
    free(many);
    team->call->state->busy_threads--;
}

static void *help(void *team)
{
    work(team, false);
    return NULL;
}

static void estimate_cost(struct team *team)
{
    const struct og_rsa_call *call = team->call;
    const size_t samples = og_min(call->count, KEYS_SAMPLED);
    uint64_t sum_ns = 0;

    team->bits = OG_MIN_MODULUS_BITS;
    for (size_t i = 0; i < samples; i++) {
        const EVP_PKEY *key = call->messages[call->count / samples * i].key;
        key = key != NULL ? key : call->key;
        uint64_t bits = og_clamp(key != NULL ? EVP_PKEY_get_bits(key) : 0, OG_MIN_MODULUS_BITS,
                                 OPENSSL_RSA_MAX_MODULUS_BITS);
        uint64_t unit_ns =
            call->scheme.operation == OG_RSA_PRIVATE ? PRIVATE_NS * bits / 2048 : PUBLIC_NS;
        sum_ns += unit_ns * bits / 2048 * bits / 2048;
        team->bits = og_max(team->bits, bits);
    }
    team->cpu_ns = og_max(sum_ns / og_max(samples, 1), 1);
}

/* Needs og_lock. */
static enum og_cpu_reason judge_load(const struct team *team)
{
    struct og_rsa_state *state = team->call->state;
    const enum og_offload offload = og_client_offload(state->channels[0]);
    const uint64_t load_ns = team->cpu_ns * team->call->count;

    if (offload != OG_OFFLOAD_AUTO)
        return offload == OG_OFFLOAD_NEVER ? OG_CPU_OFFLOAD_OFF : OG_CPU_NONE;
    /* The cores that other calls are using would not be this one's. */
    uint64_t cores = og_clamp(og_excess(team->cores, state->busy_threads), 1, team->call->count);
    if (load_ns < cores * WORTH_A_TRIP_NS)
        return OG_CPU_SMALL_LOAD;
    state->offered_ns = og_min(state->offered_ns + load_ns, WORTH_A_CONNECTION_NS);
    return state->offered_ns < WORTH_A_CONNECTION_NS ? OG_CPU_SMALL_LOAD : OG_CPU_NONE;
}

void og_rsa_call_perform(struct og_rsa_call *call)
{
    struct og_rsa_state *state = call->state;
    struct team team = {.call = call, .cores = 1};

    estimate_cost(&team);
    if (call->count > 1)
        team.cores = og_min(og_core_count(), MOST_THREADS);
    og_lock();
    if (state->generation != og_generation()) {
        state->generation = og_generation();
        state->busy_threads = 0;
    }
    call->refusal = judge_load(&team);
    state->busy_threads++;
    og_unlock();

    work(&team, true);
    for (size_t i = 0; i < team.helper_count; i++)
        pthread_join(team.helpers[i], NULL);
    og_lock();
    og_client_report(state->channels[0], og_now_ns());
    og_unlock();
}
