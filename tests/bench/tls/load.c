/*
 * Loads a TLS server on this machine's loopback with full handshakes, until standard input ends.
 *
 * Each line of input ends a period and is answered with that period's figures, as one line of JSON.
 * So is the end of input, once the handshakes under way have finished.
 */
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/wait.h"
#include "handshake.h"

#define PATIENCE_NS (30 * OG_NS_PER_S)

enum {
    MOST_THREADS = 256,
    MOST_CONNECTIONS = 4096,
    MOST_RATE = 100000,
    MOST_LATENCIES = 1 << 23,
    EVENTS = 64,
    LOOK_INTERVAL_MS = 10,
};

struct connection {
    int fd; /* -1 when idle */
    uint64_t started_ns;
    struct og_handshake handshake;
};

struct worker {
    pthread_t thread;
    int epoll;
    EVP_CIPHER_CTX *cipher;
    struct connection *connections;
    long open;
    uint64_t next_start_ns;
};

static struct {
    long port, threads, connections, rate;
} options;

static _Atomic bool stopping;

static struct {
    pthread_mutex_t mutex;
    uint64_t started_ns;
    size_t handshakes, failures;
    uint32_t latencies_us[MOST_LATENCIES];
} period;

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static void finish(struct worker *worker, struct connection *connection, bool succeeded)
{
    /* A reset leaves no port in TIME_WAIT. */
    const struct linger reset = {1, 0};
    uint64_t latency_ns = og_now_ns() - connection->started_ns;

    setsockopt(connection->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
    close(connection->fd);
    connection->fd = -1;
    worker->open--;

    pthread_mutex_lock(&period.mutex);
    if (succeeded)
        period.latencies_us[period.handshakes++ % MOST_LATENCIES] = latency_ns / OG_NS_PER_US;
    else
        period.failures++;
    pthread_mutex_unlock(&period.mutex);
}

/* The output is small enough to go whole, once the socket is connected. */
static bool flush(struct connection *connection)
{
    struct og_handshake *handshake = &connection->handshake;

    if (handshake->output_length == 0)
        return true;
    if (send(connection->fd, handshake->output, handshake->output_length, MSG_NOSIGNAL) < 0)
        return errno == EAGAIN;
    handshake->output_length = 0;
    return true;
}

static void start(struct worker *worker, struct connection *connection)
{
    struct sockaddr_in server = {.sin_family = AF_INET,
                                 .sin_port = htons(options.port),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct epoll_event watch = {EPOLLIN | EPOLLET, {.ptr = connection}};

    connection->started_ns = og_now_ns();
    connection->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    require(connection->fd >= 0, "tls_load: socket");
    worker->open++;
    og_handshake_begin(&connection->handshake);
    if ((connect(connection->fd, (struct sockaddr *)&server, sizeof(server)) != 0 &&
         errno != EINPROGRESS) ||
        !flush(connection)) {
        finish(worker, connection, false);
        return;
    }
    if (connection->handshake.output_length != 0)
        watch.events |= EPOLLOUT;
    require(epoll_ctl(worker->epoll, EPOLL_CTL_ADD, connection->fd, &watch) == 0,
            "tls_load: epoll_ctl");
}

static enum og_progress advance(struct worker *worker, struct connection *connection)
{
    struct og_handshake *handshake = &connection->handshake;

    while (flush(connection)) {
        ssize_t length = recv(connection->fd, handshake->input + handshake->input_length,
                              sizeof(handshake->input) - handshake->input_length, 0);
        if (length <= 0)
            return length < 0 && errno == EAGAIN ? OG_UNDER_WAY : OG_FAILED;
        handshake->input_length += length;

        enum og_progress progress = og_handshake_advance(handshake, worker->cipher);
        if (progress != OG_UNDER_WAY)
            return progress;
    }
    return OG_FAILED;
}

/* Starts what is due, and fails what has taken too long. */
static void tend(struct worker *worker)
{
    uint64_t now_ns = og_now_ns();

    for (long i = 0; i < options.connections; i++) {
        struct connection *connection = &worker->connections[i];

        if (connection->fd >= 0 && now_ns > connection->started_ns + PATIENCE_NS)
            finish(worker, connection, false);
        if (connection->fd < 0 && !stopping && now_ns >= worker->next_start_ns) {
            if (options.rate != 0)
                worker->next_start_ns += OG_NS_PER_S * options.threads / options.rate;
            start(worker, connection);
        }
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct epoll_event events[EVENTS];

    for (tend(worker); !stopping || worker->open > 0; tend(worker)) {
        int count = epoll_wait(worker->epoll, events, EVENTS, options.rate ? 1 : LOOK_INTERVAL_MS);

        for (int i = 0; i < count; i++) {
            enum og_progress progress = advance(worker, events[i].data.ptr);
            if (progress != OG_UNDER_WAY)
                finish(worker, events[i].data.ptr, progress == OG_SUCCEEDED);
        }
    }
    return NULL;
}

static void launch(struct worker *worker)
{
    worker->epoll = epoll_create1(0);
    worker->cipher = EVP_CIPHER_CTX_new();
    worker->connections = calloc(options.connections, sizeof(struct connection));
    worker->next_start_ns = og_now_ns();
    require(worker->epoll >= 0 && worker->cipher != NULL && worker->connections != NULL &&
                EVP_CipherInit_ex2(worker->cipher, EVP_aes_128_gcm(), NULL, NULL, 1, NULL) == 1,
            "tls_load: setting up");
    for (long i = 0; i < options.connections; i++)
        worker->connections[i].fd = -1;
    errno = pthread_create(&worker->thread, NULL, work, worker);
    require(errno == 0, "tls_load: pthread_create");
}

static int compare(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* Sorts a copy, so that the workers do not wait for it. */
static void end_period(void)
{
    static uint32_t sorted[MOST_LATENCIES];

    pthread_mutex_lock(&period.mutex);
    uint64_t now_ns = og_now_ns(), elapsed_ns = now_ns - period.started_ns;
    size_t handshakes = period.handshakes, failures = period.failures;
    size_t kept = handshakes < MOST_LATENCIES ? handshakes : MOST_LATENCIES;
    sorted[0] = 0;
    memcpy(sorted, period.latencies_us, kept * sizeof(*sorted));
    period.handshakes = period.failures = 0;
    period.started_ns = now_ns;
    pthread_mutex_unlock(&period.mutex);

    qsort(sorted, kept, sizeof(*sorted), compare);
    uint32_t p50_us = sorted[kept / 2], p99_us = sorted[kept * 99 / 100];
    printf("{\"seconds\": %.6f, \"handshakes\": %zu, \"failures\": %zu, \"p50_ms\": %.3f, "
           "\"p99_ms\": %.3f}\n",
           (double)elapsed_ns / 1e9, handshakes, failures, p50_us / 1e3, p99_us / 1e3);
    fflush(stdout);
}

static bool read_number(const char *text, long lowest, long highest, long *number)
{
    char *end;

    *number = strtol(text, &end, 10);
    return end != text && *end == '\0' && *number >= lowest && *number <= highest;
}

int main(int argc, char **argv)
{
    static struct worker workers[MOST_THREADS];

    if (argc != 5 || !read_number(argv[1], 1, UINT16_MAX, &options.port) ||
        !read_number(argv[2], 1, MOST_THREADS, &options.threads) ||
        !read_number(argv[3], 1, MOST_CONNECTIONS, &options.connections) ||
        !read_number(argv[4], 0, MOST_RATE, &options.rate)) {
        fprintf(stderr,
                "Usage: tls_load PORT THREADS CONNECTIONS RATE\n"
                "Up to %d threads of %d connections each. RATE is handshakes a second, up to %d,\n"
                "or 0 for as many as the server manages.\n",
                MOST_THREADS, MOST_CONNECTIONS, MOST_RATE);
        return 2;
    }
    pthread_mutex_init(&period.mutex, NULL);
    period.started_ns = og_now_ns();
    for (long i = 0; i < options.threads; i++)
        launch(&workers[i]);
    for (int character; (character = getchar()) != EOF;)
        if (character == '\n')
            end_period();
    stopping = true;
    for (long i = 0; i < options.threads; i++)
        pthread_join(workers[i].thread, NULL);
    end_period();
    return 0;
}
