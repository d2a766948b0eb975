#include "service/gateway/gateway.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "service/status/log.h"

/* Keeps a relay's number apart from every user id. */
#define RELAY_USER_BIT (UINT64_C(1) << 63)

enum {
    MOST_HANDSHAKES = 256,
    CORES_PER_WORKER = 4,
};

static size_t most_handshakes(size_t most_relays)
{
    return og_clamp(most_relays, 1, MOST_HANDSHAKES);
}

size_t og_gateway_descriptors(size_t most_relays)
{
    return 2 * most_relays + most_handshakes(most_relays);
}

static struct og_gateway_worker *choose_worker(struct og_gateway *gateway)
{
    struct og_gateway_worker *chosen = &gateway->workers[0];

    pthread_mutex_lock(&gateway->shared.lock);
    for (size_t i = 1; i < gateway->worker_count; i++)
        if (gateway->workers[i].count < chosen->count)
            chosen = &gateway->workers[i];
    pthread_mutex_unlock(&gateway->shared.lock);
    return chosen;
}

static void turn_away(struct og_gateway *gateway, struct og_channel *channel)
{
    const struct og_wire_state full = {.welcome = OG_WELCOME_FULL};

    gateway->refused_relays++;
    if (og_channel_put(channel, OG_FRAME_STATE, &full, sizeof(full)))
        og_channel_flush(channel);
    og_channel_close(channel);
}

/* False leaves nothing to close. */
static bool take_place(struct og_gateway *gateway, struct og_session *session, const SSL *ssl,
                       int waker)
{
    uint64_t user = 0;

    if (og_tls_peer_identity(ssl, session->facts.name, &user))
        session->quota = og_quota_join(&gateway->quotas, user);
    if (session->quota == NULL)
        return false;
    if (og_local_end_open(&session->local, gateway->arrivals[1], user | RELAY_USER_BIT, waker,
                          gateway->shared.stop))
        return true;
    og_quota_leave(session->quota);
    return false;
}

static void admit(void *context, struct og_channel *channel, const char *address)
{
    struct og_gateway *gateway = context;
    struct og_gateway_worker *worker = choose_worker(gateway);
    struct og_session *session = calloc(1, sizeof(*session));

    if (session == NULL || !take_place(gateway, session, channel->ssl, worker->waker)) {
        free(session);
        turn_away(gateway, channel);
        return;
    }
    session->channel = *channel;
    session->heard_ns = og_now_ns();
    snprintf(session->facts.address, sizeof(session->facts.address), "%s", address);
    if (!og_session_put_state(session))
        og_channel_fail(&session->channel, "there was no room to greet it");
    og_log(gateway->shared.log, "relay %s connected from %s", session->facts.name, address);
    og_gateway_worker_add(worker, session);
}

bool og_gateway_take_arrival(struct og_gateway *gateway, struct og_arrival *arrival)
{
    return read(gateway->arrivals[0], arrival, sizeof(*arrival)) == sizeof(*arrival);
}

/* Once no acceptor runs. */
static void free_gateway(struct og_gateway *gateway)
{
    struct og_arrival arrival;

    eventfd_write(gateway->shared.stop, 1);
    for (size_t i = 0; i < gateway->worker_count; i++)
        og_gateway_worker_join(&gateway->workers[i]);
    while (og_gateway_take_arrival(gateway, &arrival))
        close(arrival.socket);
    close(gateway->arrivals[0]);
    close(gateway->arrivals[1]);
    close(gateway->shared.stop);
    pthread_mutex_destroy(&gateway->shared.lock);
    pthread_mutex_destroy(&gateway->quotas.lock);
    free(gateway);
}

struct og_gateway *og_gateway_start(const struct og_service_options *options, struct og_tls *tls,
                                    size_t most_relays, size_t cores, const _Atomic bool *may_spin)
{
    const size_t workers = og_clamp(cores / CORES_PER_WORKER, 1, OG_MOST_GATEWAY_WORKERS);
    struct og_gateway *gateway = malloc(sizeof(*gateway));

    if (gateway == NULL)
        return NULL;
    int stop = eventfd(0, EFD_CLOEXEC);
    *gateway = (struct og_gateway){
        .shared = {.log = options->log,
                   .silence_ns = options->relay_silence_ns,
                   .may_spin = may_spin,
                   .stop = stop,
                   .lock = PTHREAD_MUTEX_INITIALIZER},
        .acceptor = {.tls = tls,
                     .log = options->log,
                     .stop = stop,
                     .most_handshakes = most_handshakes(most_relays),
                     .handshake_ns = options->handshake_ns,
                     .admit = admit,
                     .context = gateway},
        .quotas = {.lock = PTHREAD_MUTEX_INITIALIZER, .vacancies = most_relays},
        .arrivals = {-1, -1},
    };
    TAILQ_INIT(&gateway->shared.sessions);
    while (gateway->worker_count < workers &&
           og_gateway_worker_start(&gateway->workers[gateway->worker_count], &gateway->shared))
        gateway->worker_count++;
    if (gateway->worker_count == 0 || pipe2(gateway->arrivals, O_CLOEXEC | O_NONBLOCK) != 0)
        og_log(options->log, "cannot serve relays: out of descriptors or threads");
    else if (og_acceptor_start(&gateway->acceptor, options->listen))
        return gateway;
    free_gateway(gateway);
    return NULL;
}

void og_gateway_stop(struct og_gateway *gateway)
{
    if (gateway == NULL)
        return;
    eventfd_write(gateway->shared.stop, 1);
    og_acceptor_join(&gateway->acceptor);
    free_gateway(gateway);
}
