#include "service/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>

#include "base/wait.h"
#include "protocol/socket.h"
#include "service/schedule/delivery.h"
#include "service/status/log.h"

#define ENDPOINT_FORM "HOST:PORT, with an IPv6 address in brackets"

static const char usage[] =
    "Usage: ossl-gpud [OPTION]...\n"
    "Runs the RSA and AES work of OpenSSL programs on a GPU. Stays in the foreground.\n"
    "\n"
    "  --socket S            a path or @abstract-name; may be repeated; default: what\n"
    "                        systemd passes, else $OSSL_GPU_SOCKET, else for root or\n"
    "                        with --group " OG_SYSTEM_SOCKET ", else the user's own\n"
    "  --backend B           auto (default), cuda or opencl\n"
    "  --device N            which of the backend's devices, from 0\n"
    "  --group G             let the group's members connect, besides root and the\n"
    "                        service's own user; may be repeated\n"
    "  --any-user            let in everyone who can reach a socket's path\n"
    "  --idle-exit SECONDS   exit after this long without a client\n"
    "  --wait W              how to wait for the device: auto (default), spin or nap\n"
    "  --delivery-threads N  threads that wake callers; default: 1 per 4 cores, up to 3\n"
    "  --aes-memory MIB      the most memory that clients may share for AES, and so\n"
    "                        lock in RAM; default: a quarter of the machine's\n"
    "  --listen HOST:PORT    also serve relays there\n"
    "  --upstream HOST:PORT  be a relay: have that service, and no device, do private\n"
    "                        RSA; may be repeated\n"
    "  --tls-cert F          this service's certificate chain, its key, and the\n"
    "  --tls-key F           authorities that the other end must be certified by;\n"
    "  --tls-ca F            PEM files, which --listen and --upstream both need\n"
    "  --probe               only say whether the device opens, and exit with 1 if not\n"
    "  --help, --version\n";

static const struct option known_options[] = {
    {"socket", required_argument, NULL, 's'},
    {"backend", required_argument, NULL, 'b'},
    {"device", required_argument, NULL, 'd'},
    {"group", required_argument, NULL, 'g'},
    {"any-user", no_argument, NULL, 'a'},
    {"idle-exit", required_argument, NULL, 'i'},
    {"wait", required_argument, NULL, 'w'},
    {"delivery-threads", required_argument, NULL, 't'},
    {"aes-memory", required_argument, NULL, 'm'},
    {"listen", required_argument, NULL, 'l'},
    {"upstream", required_argument, NULL, 'u'},
    {"tls-cert", required_argument, NULL, 'C'},
    {"tls-key", required_argument, NULL, 'K'},
    {"tls-ca", required_argument, NULL, 'A'},
    {"probe", no_argument, NULL, 'p'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {NULL, 0, NULL, 0},
};

static bool read_number(const char *text, uint32_t most, uint32_t *number)
{
    char *end = NULL;
    unsigned long long value = strtoull(text, &end, 10);

    *number = (uint32_t)value;
    return isdigit((unsigned char)text[0]) && *end == '\0' && value <= most;
}

/* Returns the position of `text` among three words, or -1. */
static int find_word(const char *text, const char *const words[3])
{
    for (int i = 0; i < 3; i++)
        if (strcmp(text, words[i]) == 0)
            return i;
    return -1;
}

/* This and the next two return NULL, or else what the value should have been. */
static const char *add_group(struct og_service_options *options, const char *name)
{
    const struct group *group = getgrnam(name);
    uint32_t number = 0;

    if (options->group_count == OG_SERVICE_MAX_GROUPS)
        return "at most 16 groups";
    if (group == NULL && !read_number(name, UINT32_MAX - 1, &number))
        return "the name or number of a group";
    options->groups[options->group_count++] = group != NULL ? group->gr_gid : number;
    return NULL;
}

static const char *add_upstream(struct og_service_options *options, const char *text)
{
    struct og_endpoint endpoint;

    if (!og_endpoint_parse(text, &endpoint) || endpoint.port == 0)
        return ENDPOINT_FORM;
    for (size_t i = 0; i < options->upstream_count; i++)
        if (strcmp(options->upstreams[i], text) == 0)
            return NULL;
    if (options->upstream_count == OG_MOST_UPSTREAM_NAMES)
        return "at most 16 names";
    options->upstreams[options->upstream_count++] = text;
    return NULL;
}

static const char *set_option(struct og_service_options *options, struct og_socket_names *sockets,
                              int letter, const char *value)
{
    static const char *const backends[] = {"auto", "cuda", "opencl"};
    static const char *const waitings[] = {
        [OG_WAITING_AUTO] = "auto", [OG_WAITING_SPIN] = "spin", [OG_WAITING_NAP] = "nap"};
    struct og_address address;
    uint32_t number = 0;

    switch (letter) {
    case 's':
        if (sockets->count == OG_MOST_LISTENERS)
            return "at most 8 sockets";
        sockets->each[sockets->count++] = value;
        return og_address_parse(value, &address) ? NULL : "a path or @name of 1 to 107 bytes";
    case 'l':
        if (options->listen != NULL)
            return "one address; [::]:PORT stands for all";
        options->listen = value;
        return og_endpoint_parse(value, &(struct og_endpoint){0}) ? NULL : ENDPOINT_FORM;
    case 'u':
        return add_upstream(options, value);
    case 'C':
        options->tls.certificate = value;
        return NULL;
    case 'K':
        options->tls.key = value;
        return NULL;
    case 'A':
        options->tls.authority = value;
        return NULL;
    case 'a':
        options->admits_any_user = true;
        return NULL;
    case 'p':
        options->only_probes = true;
        return NULL;
    case 'b':
        options->backend = value;
        return find_word(value, backends) >= 0 ? NULL : "auto, cuda or opencl";
    case 'd':
        return read_number(value, UINT16_MAX, &options->device) ? NULL : "a number from 0 to 65535";
    case 'g':
        return add_group(options, value);
    case 'i':
        if (!read_number(value, UINT32_MAX, &number) || number == 0)
            return "a whole number of seconds, at least 1";
        options->idle_exit_ns = number * OG_NS_PER_S;
        return NULL;
    case 'm':
        if (!read_number(value, UINT32_MAX, &number))
            return "a whole number of MiB";
        options->max_shared_bytes = (size_t)number << 20;
        return NULL;
    case 'w':
        if (find_word(value, waitings) < 0)
            return "auto, spin or nap";
        options->waiting = find_word(value, waitings);
        return NULL;
    default:
        if (!read_number(value, OG_MAX_DELIVERY_THREADS, &number))
            return "a number from 0 to 8";
        options->delivery_threads = (int)number;
        return NULL;
    }
}

/* Says why not. */
static bool go_together(const struct og_service_options *options)
{
    const struct og_tls_files *tls = &options->tls;
    const int files = (tls->certificate != NULL) + (tls->key != NULL) + (tls->authority != NULL);
    const bool relays = options->upstream_count > 0;
    const char *conflict = NULL;

    if (relays && (options->listen != NULL || options->only_probes))
        conflict = "--upstream goes with neither --listen nor --probe";
    else if ((relays || options->listen != NULL) && files < 3)
        conflict = "--listen and --upstream need --tls-cert, --tls-key and --tls-ca";
    else if (!relays && options->listen == NULL && files > 0)
        conflict = "--tls-cert, --tls-key and --tls-ca are for --listen or --upstream";
    if (conflict != NULL)
        og_log(stderr, "%s", conflict);
    return conflict == NULL;
}

enum og_arguments_result og_arguments_read(int count, char **arguments,
                                           struct og_service_options *options,
                                           struct og_socket_names *sockets)
{
    int letter;
    int index = 0;

    while ((letter = getopt_long(count, arguments, "+", known_options, &index)) != -1) {
        if (letter == 'h' || letter == 'v') {
            fputs(letter == 'h' ? usage : "ossl-gpud " OG_VERSION "\n", stdout);
            return OG_ARGUMENTS_ANSWERED;
        }
        if (letter == '?') {
            og_log(stderr, "see --help for the options");
            return OG_ARGUMENTS_WRONG;
        }
        const char *expected = set_option(options, sockets, letter, optarg);
        if (expected != NULL) {
            og_log(stderr, "--%s takes %s, not \"%s\"", known_options[index].name, expected,
                   optarg);
            return OG_ARGUMENTS_WRONG;
        }
    }
    if (optind == count)
        return go_together(options) ? OG_ARGUMENTS_RUN : OG_ARGUMENTS_WRONG;
    og_log(stderr, "unexpected argument \"%s\"; see --help for the options", arguments[optind]);
    return OG_ARGUMENTS_WRONG;
}
