/* ossl-gpu-metrics: the service's status over HTTP. It asks for nothing else, and holds no key. */
#include <errno.h>
#include <getopt.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <microhttpd.h>

#include "base/wait.h"
#include "tools/commands.h"
#include "tools/status/ask.h"
#include "tools/status/text.h"
#include "tools/status/views.h"

#define LOOPBACK "127.0.0.1"
#define USUAL_ADDRESS LOOPBACK ":9436"
/* An answer makes the scheduler walk its clients, so callers share one for this long. */
#define FRESH_NS (100 * OG_NS_PER_MS)

enum {
    /* Each may wait for a service that has stalled. */
    THREADS = 4,
    IDLE_S = 10,
    /* Of about 1,000 in all, so that one host cannot take them. */
    CONNECTIONS_PER_ADDRESS = 16,
    LAST_PORT = 65535,
};

static const char usage[] =
    "Usage: ossl-gpu metrics [OPTION]...\n"
    "Serves /metrics for Prometheus, and /ready, which answers 200 only while a device serves.\n"
    "\n"
    "  --listen HOST:PORT  default: " USUAL_ADDRESS
    "; without HOST, loopback\n" OG_SERVICE_OPTIONS_USAGE;

static const struct option known_options[] = {
    {"listen", required_argument, NULL, 'l'},
    {"socket", required_argument, NULL, 's'},
    {"service-user", required_argument, NULL, 'u'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

static bool ask_seldom(const struct og_settings *settings, struct og_status_answer *answer)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct og_status_answer latest;
    static uint64_t stale_ns;
    static bool was_answered;

    pthread_mutex_lock(&lock);
    if (og_now_ns() >= stale_ns) {
        was_answered = og_ask_service(settings, &latest, NULL);
        stale_ns = og_now_ns() + FRESH_NS;
    }
    *answer = latest;
    const bool answered = was_answered;
    pthread_mutex_unlock(&lock);
    return answered;
}

/* Returns the HTTP status. A service that is down is a fact for Prometheus, not a failed scrape. */
static unsigned write_body(FILE *body, const struct og_settings *settings, const char *method,
                           const char *path)
{
    const bool is_metrics = strcmp(path, "/metrics") == 0;
    struct og_status_answer answer;

    if (!is_metrics && strcmp(path, "/ready") != 0) {
        fputs("Try /metrics or /ready.\n", body);
        return MHD_HTTP_NOT_FOUND;
    }
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return MHD_HTTP_METHOD_NOT_ALLOWED;

    const bool answered = ask_seldom(settings, &answer);
    if (is_metrics) {
        og_status_print_prometheus(body, answered ? &answer.status : NULL);
    } else if (answered) {
        og_status_print_state(body, &answer.status);
    } else {
        og_print_plain(body, answer.error);
        fputc('\n', body);
    }
    return is_metrics || og_is_ready(&answer.status) ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

/* NOLINTBEGIN(readability-non-const-parameter): the library fixes the signature. */
static enum MHD_Result respond(void *settings, struct MHD_Connection *connection, const char *path,
                               const char *method, const char *version, const char *upload,
                               size_t *upload_bytes, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    char *text = NULL;
    size_t length = 0;
    FILE *body = open_memstream(&text, &length);

    (void)version, (void)upload, (void)upload_bytes, (void)state;
    if (body == NULL)
        return MHD_NO;
    const unsigned status = write_body(body, settings, method, path);
    struct MHD_Response *response =
        fclose(body) == 0 ? MHD_create_response_from_buffer(length, text, MHD_RESPMEM_MUST_COPY)
                          : NULL;
    free(text);
    if (response == NULL)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    const enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

/* HOST:PORT, [HOST]:PORT, :PORT or PORT. Returns NULL, or what is wrong. */
static const char *resolve(const char *text, struct addrinfo **address)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    const char *colon = strrchr(text, ':');
    const char *port = colon != NULL ? colon + 1 : text;
    const int brackets = text[0] == '[' && colon != NULL && colon[-1] == ']';
    char host[NI_MAXHOST] = LOOPBACK;

    if (port[0] == '\0' || port[strspn(port, "0123456789")] != '\0' ||
        strtoul(port, NULL, 10) > LAST_PORT)
        return "--listen takes HOST:PORT, with a port up to 65535";
    if (colon != NULL && colon > text)
        snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    const int error = getaddrinfo(host, port, &hints, address);
    return error != 0 ? gai_strerror(error) : NULL;
}

/* Says where it listens, which tells the port that was chosen for 0. */
static int open_listener(const struct addrinfo *address, const char *text)
{
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    struct sockaddr_storage bound;
    socklen_t length = sizeof(bound);
    char host[NI_MAXHOST], port[NI_MAXSERV];

    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &length) != 0) {
        fprintf(stderr, "ossl-gpu: cannot listen on %s: %s\n", text, strerror(errno));
        return -1;
    }
    if (getnameinfo((struct sockaddr *)&bound, length, host, sizeof(host), port, sizeof(port),
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        fprintf(stderr, "ossl-gpu: serving metrics on %s, port %s\n", host, port);
    return listener;
}

static int serve(struct og_settings *settings, const char *text)
{
    struct addrinfo *address = NULL;
    const char *problem = resolve(text, &address);
    sigset_t endings;
    int ending = 0;

    if (problem != NULL)
        return og_complain(problem, OG_EXIT_USAGE);
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    const int listener = open_listener(address, text);
    freeaddrinfo(address);
    if (listener < 0)
        return EXIT_FAILURE;
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, respond, settings, MHD_OPTION_LISTEN_SOCKET,
        listener, MHD_OPTION_THREAD_POOL_SIZE, (unsigned)THREADS, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)IDLE_S, MHD_OPTION_PER_IP_CONNECTION_LIMIT, (unsigned)CONNECTIONS_PER_ADDRESS,
        MHD_OPTION_END);
    if (server == NULL)
        return og_complain("cannot start the HTTP server", EXIT_FAILURE);
    sigwait(&endings, &ending);
    MHD_stop_daemon(server);
    return EXIT_SUCCESS;
}

int main(int count, char **arguments)
{
    const char *address = USUAL_ADDRESS, *problem = NULL;
    struct og_settings settings;
    char error[OG_SETTING_ERROR_BYTES];
    int letter;

    og_settings_init(&settings);
    if (!og_settings_read_environment(&settings, error))
        return og_complain(error, EXIT_FAILURE);
    while (problem == NULL &&
           (letter = getopt_long(count, arguments, "", known_options, NULL)) != -1) {
        if (letter == 'h')
            return fputs(usage, stdout) >= 0 ? EXIT_SUCCESS : EXIT_FAILURE;
        if (letter == 'l')
            address = optarg;
        else
            problem = og_set_service_option(&settings, letter, optarg, error);
    }
    if (problem == NULL && optind < count)
        problem = "see --help for the options";
    return problem == NULL ? serve(&settings, address) : og_complain(problem, OG_EXIT_USAGE);
}
