#include "service/peers/request_ring.h"

#include "service/peers/connections.h"
#include "service/peers/messages.h"

enum {
    REQUESTS_PER_TURN = 256,
    /* A refusal or a message costs the scheduler a system call, so they count for more. */
    SYSTEM_CALL_COST = 16,
    PREFETCH_DISTANCE = 8,
};

/* One visit to one ring. */
struct visit {
    struct og_service *service;
    struct og_peer_connection *connection;
    size_t spent;
    bool socket_is_empty; /* of everything sent before the requests of this visit */
};

static struct og_slot *slot_at(struct og_region *region, uint32_t position)
{
    uint16_t number =
        atomic_load_explicit(&region->ring[position % OG_SLOTS], memory_order_relaxed);

    return &region->slots[number % OG_SLOTS];
}

/* Volatile, so that the compiler cannot go back to the client's memory for a field. */
static struct og_request copy_request(const struct og_slot *slot)
{
    const volatile struct og_request *shared = &slot->request;

    /*
     * Orders a delivery thread's last answer in this slot before our next. The client's own
     * accesses do that too, but through another mapping, which ThreadSanitizer cannot follow.
     */
    (void)atomic_load_explicit(&slot->state, memory_order_acquire);
    return (struct og_request){shared->operation, shared->length,   shared->key_id,
                               shared->key_tag,   shared->waker_id, shared->waker_tag};
}

/* GOOD once the request is queued, or else the answer that refuses it. */
static enum og_answer enqueue(struct visit *visit, struct og_slot *slot,
                              const struct og_request *request,
                              const struct og_key_binding *binding, struct og_peer_waker *waker)
{
    struct og_service *service = visit->service;
    struct og_peer_connection *connection = visit->connection;
    struct og_held_key *key = binding != NULL ? og_keys_resolve(&service->keys, binding) : NULL;

    /* First, so that this is the only answer that can come without its fire. */
    if (request->waker_tag != 0 && waker == NULL)
        return OG_ANSWER_QUEUE_FULL;
    if (key == NULL || key->state != OG_KEY_STATE_READY) {
        og_keyring_refresh(&service->keys, &connection->keyring, request->key_id);
        return key != NULL && key->state == OG_KEY_STATE_REFUSED ? OG_ANSWER_CHECK_FAILED
                                                                 : OG_ANSWER_KEY_ABSENT;
    }
    if (request->operation >= OG_OPERATIONS || request->length != key->length ||
        (request->operation == OG_RSA_PRIVATE && !key->is_private))
        return OG_ANSWER_BAD_REQUEST;

    unsigned queue_class =
        og_queue_class_number(request->operation, key->size_class[request->operation]);
    struct og_rsa_task *task = og_queue_append(&service->queue, &connection->backlog, queue_class);
    if (task == NULL)
        return OG_ANSWER_QUEUE_FULL;
    *task = (struct og_rsa_task){
        .slot = slot,
        .connection = connection,
        .key = key,
        .waker = waker,
        .timerfd = waker != NULL ? waker->descriptor : -1,
        .length = key->length,
        .key_id = (uint16_t)request->key_id,
    };
    connection->tasks++;
    og_keys_pin(key);
    if (waker != NULL)
        waker->references++;
    return OG_ANSWER_GOOD;
}

/* False if the request stays in the ring, because the socket had to be read first. */
static bool take_request(struct visit *visit, struct og_slot *slot)
{
    struct og_peer_connection *connection = visit->connection;
    const struct og_request request = copy_request(slot);

    if (request.operation == OG_AES_256_CTR) {
        og_aes_take(visit->service, connection, slot);
        visit->spent += SYSTEM_CALL_COST;
        return true;
    }
    const struct og_key_binding *binding =
        og_keyring_find(&connection->keyring, request.key_id, request.key_tag);
    struct og_peer_waker *waker =
        og_wakers_find(&connection->wakers, request.waker_id, request.waker_tag);

    if ((binding == NULL || (request.waker_tag != 0 && waker == NULL)) && !visit->socket_is_empty) {
        visit->socket_is_empty =
            og_messages_read_one(visit->service, connection) == OG_READ_NOTHING;
        visit->spent += SYSTEM_CALL_COST;
        return false;
    }
    enum og_answer answer = enqueue(visit, slot, &request, binding, waker);
    if (answer != OG_ANSWER_GOOD)
        og_complete_slot(slot, waker != NULL ? waker->descriptor : -1, answer);
    visit->spent += answer != OG_ANSWER_GOOD ? SYSTEM_CALL_COST : 1;
    return true;
}

static void take_requests(struct og_service *service, struct og_peer_connection *connection,
                          uint32_t published)
{
    struct visit visit = {.service = service, .connection = connection};
    struct og_region *region = connection->region;
    uint32_t prefetched = connection->consumed;

    if (published - connection->consumed > OG_SLOTS)
        og_connections_hang_up(service, connection);
    connection->heard_ns = service->now_ns;
    while (connection->consumed != published && visit.spent < REQUESTS_PER_TURN &&
           connection->stage == OG_PEER_SERVING) {
        while (prefetched != published && prefetched - connection->consumed < PREFETCH_DISTANCE)
            __builtin_prefetch(slot_at(region, prefetched++));
        if (take_request(&visit, slot_at(region, connection->consumed)))
            connection->consumed++;
    }
}

bool og_rings_scan(struct og_service *service)
{
    struct og_peer_connection *connection;
    bool found = false;

    TAILQ_FOREACH(connection, &service->watched.members, in_watched)
    {
        uint32_t published =
            atomic_load_explicit(&connection->region->published, memory_order_acquire);
        if (published != connection->consumed && connection->stage == OG_PEER_SERVING) {
            take_requests(service, connection, published);
            found = true;
        }
    }
    return found;
}

void og_rings_review(struct og_service *service, uint64_t quiet_ns)
{
    struct og_peer_connection *connection = TAILQ_FIRST(&service->watched.members);

    og_forecast_update(&service->forecast, &service->queue,
                       service->sharing.is_shared ? service->sharing.rest_ns : 0);
    for (struct og_peer_connection *next; connection != NULL; connection = next) {
        next = TAILQ_NEXT(connection, in_watched);
        /* One with work under way is about to send more, and its predictions must stay current. */
        bool rests =
            connection->stage != OG_PEER_SERVING ||
            (connection->tasks == 0 && service->now_ns - connection->heard_ns >= quiet_ns &&
             og_watch_list_ask_for_doorbell(connection));
        og_predictions_publish(rests ? &service->forecast.idle : &service->forecast.now,
                               &connection->told, &connection->region->notices);
        if (connection->told_many_callers != service->core_demand.many_callers) {
            connection->told_many_callers = service->core_demand.many_callers;
            atomic_store_explicit(&connection->region->notices.many_callers,
                                  connection->told_many_callers, memory_order_relaxed);
        }
        if (rests)
            og_watch_list_remove(&service->watched, connection);
    }
}
