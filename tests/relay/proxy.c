#include "tests/relay/proxy.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/bounds.h"
#include "tests/relay/bare_relay.h"

#define LOOK_NS (10 * OG_NS_PER_MS)

enum {
    PIECES = 1024,
    PIECE_BYTES = 16384,
};

/* What is on its way in one direction. */
struct wire {
    int from, to;
    size_t first, count;
    struct piece {
        uint64_t due_ns;
        size_t length;
        uint8_t bytes[PIECE_BYTES];
    } pieces[PIECES];
};

/* This and the next return whether the connection goes on. */
static bool take_piece(struct wire *wire, uint64_t delay_ns)
{
    struct piece *piece = &wire->pieces[(wire->first + wire->count) % PIECES];
    ssize_t length = read(wire->from, piece->bytes, PIECE_BYTES);

    piece->due_ns = og_now_ns() + delay_ns;
    piece->length = length;
    wire->count++;
    return length > 0;
}

static bool pass_due_pieces(struct wire *wire, _Atomic size_t *cut_after)
{
    for (; wire->count > 0 && wire->pieces[wire->first].due_ns <= og_now_ns(); wire->count--) {
        const struct piece *piece = &wire->pieces[wire->first];
        size_t left = *cut_after;
        size_t length = left != 0 ? og_min(left, piece->length) : piece->length;
        if (left != 0)
            *cut_after = left - length;
        if (send(wire->to, piece->bytes, length, MSG_NOSIGNAL) != (ssize_t)length || left == length)
            return false;
        wire->first = (wire->first + 1) % PIECES;
    }
    return true;
}

static void carry(struct og_proxy *proxy, struct wire wires[2])
{
    for (bool goes_on = true; goes_on && !proxy->stopping;) {
        uint64_t due_ns = og_now_ns() + LOOK_NS;
        struct pollfd events[2];
        for (size_t i = 0; i < 2; i++) {
            events[i] = (struct pollfd){.fd = wires[i].count < PIECES ? wires[i].from : -1,
                                        .events = POLLIN};
            if (wires[i].count > 0)
                due_ns = og_min(due_ns, wires[i].pieces[wires[i].first].due_ns);
        }
        const struct timespec wait = og_timespec(og_excess(due_ns, og_now_ns()));
        ppoll(events, 2, &wait, NULL);
        for (size_t i = 0; i < 2 && goes_on; i++)
            goes_on = (events[i].revents == 0 || take_piece(&wires[i], proxy->delay_ns)) &&
                      pass_due_pieces(&wires[i], &proxy->cut_after[i]);
    }
}

static void *run(void *argument)
{
    struct og_proxy *proxy = argument;
    struct wire *wires = calloc(2, sizeof(*wires));
    int relay;

    prctl(PR_SET_TIMERSLACK, 1UL);
    while (wires != NULL && (relay = accept4(proxy->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0) {
        const int ends[] = {
            [OG_TO_UPSTREAM] = og_bare_connect(proxy->upstream), [OG_TO_RELAY] = relay};
        for (size_t i = 0; i < 2; i++) {
            setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
            wires[i].to = wires[1 - i].from = ends[i];
            wires[i].count = 0;
        }
        if (ends[OG_TO_UPSTREAM] >= 0) {
            carry(proxy, wires);
            close(ends[OG_TO_UPSTREAM]);
        }
        close(relay);
    }
    free(wires);
    return NULL;
}

bool og_proxy_start(struct og_proxy *proxy)
{
    union og_ip_address address = {
        .v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};

    proxy->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(proxy->listener, &address.any, sizeof(address)) != 0 ||
        listen(proxy->listener, 1) != 0 ||
        getsockname(proxy->listener, &address.any, &(socklen_t){sizeof(address)}) != 0)
        return false;
    og_ip_print(&address, proxy->address);
    return pthread_create(&proxy->thread, NULL, run, proxy) == 0;
}

void og_proxy_stop(struct og_proxy *proxy)
{
    proxy->stopping = true;
    shutdown(proxy->listener, SHUT_RDWR);
    pthread_join(proxy->thread, NULL);
    close(proxy->listener);
}
