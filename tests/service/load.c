/*
 * What the service itself costs: bare clients, one process each, against a device that computes
 * nothing. Every answer is checked, and the total is compared with the service's counter.
 *
 * For 12 processes of 512 async jobs and a device of 300 us: service_load -c 12 -j 512 -t -l 300
 */
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/relay/node.h"

static const char usage[] =
    "Usage: service_load [-c CLIENTS] [-j JOBS_EACH] [-i IDLE_CLIENTS] [-l DEVICE_US]\n"
    "                    [-s SECONDS] [-d DELIVERY_THREADS] [-t] [-n] [-r]\n"
    "  -t  wake each job through its own timerfd, not a futex\n"
    "  -n  let the service nap, so that its CPU time counts work only\n"
    "  -r  put a relay, in a process of its own, between the clients and the service\n";

enum {
    EVENTS = 256,
    LONGEST_US = 100000,
};

static struct {
    int clients, jobs, idle_clients, device_us, seconds;
    bool timerfds, relays;
} plan = {.clients = 1, .jobs = 512, .seconds = 2};

static struct og_node relay;
static const char *clients_socket = og_rig.socket;
static const struct og_cheap_key key = {.secret = 1};

struct client {
    struct og_peer peer;
    int timerfds[OG_SLOTS];
    uint64_t sent_ns[OG_SLOTS];
    uint64_t end_ns;
    int outstanding;
    uint32_t *latencies; /* how many answers took each number of microseconds */
};

static void arm(const struct client *client, uint16_t slot)
{
    const struct itimerspec deadline = {.it_value = og_timespec(OG_PATIENCE_NS)};

    timerfd_settime(client->timerfds[slot], 0, &deadline, NULL);
}

static void submit(struct client *client, uint16_t slot)
{
    struct og_request request = og_cheap_request(key, OG_RSA_PRIVATE);

    if (plan.timerfds) {
        arm(client, slot);
        request.waker_id = slot;
        request.waker_tag = slot + 1;
    }
    client->sent_ns[slot] = og_now_ns();
    if (client->sent_ns[slot] >= client->end_ns) {
        client->sent_ns[slot] = 0;
        return;
    }
    memset(client->peer.region->slots[slot].input, (int)(client->sent_ns[slot] % 128),
           request.length);
    og_peer_publish(&client->peer, slot, request);
    client->outstanding++;
}

static void collect(struct client *client, uint16_t slot)
{
    if (client->sent_ns[slot] == 0)
        return;
    if (!og_peer_gets_result(&client->peer, slot, key))
        _exit(EXIT_FAILURE);
    uint64_t us = (og_now_ns() - client->sent_ns[slot]) / OG_NS_PER_US;
    client->latencies[us < LONGEST_US ? us : LONGEST_US - 1]++;
    client->outstanding--;
    submit(client, slot);
}

static void collect_fired(struct client *client, int epoll)
{
    struct epoll_event events[EVENTS];
    int count = epoll_wait(epoll, events, EVENTS, -1);

    for (int i = 0; i < count; i++) {
        uint16_t slot = (uint16_t)events[i].data.u32;
        if (client->sent_ns[slot] == 0 || !og_peer_is_done(&client->peer, slot))
            arm(client, slot);
        if (og_peer_is_done(&client->peer, slot))
            collect(client, slot);
    }
}

static int run_client(uint32_t *latencies, uint64_t end_ns)
{
    static struct client client;
    int epoll = epoll_create1(EPOLL_CLOEXEC);

    client.latencies = latencies;
    client.end_ns = end_ns;
    if (!og_test_await_status(clients_socket, "\"state\": \"ready\"") ||
        og_peer_open(&client.peer, clients_socket) != OG_WELCOME_ACCEPTED ||
        og_peer_add_key(&client.peer, key) != OG_KEY_STATE_READY)
        return EXIT_FAILURE;
    for (int slot = 0; plan.timerfds && slot < plan.jobs; slot++) {
        struct epoll_event interest = {.events = EPOLLIN, .data.u32 = slot};
        client.timerfds[slot] = og_peer_add_waker(&client.peer, slot);
        epoll_ctl(epoll, EPOLL_CTL_ADD, client.timerfds[slot], &interest);
    }
    for (int slot = 0; slot < plan.jobs; slot++)
        submit(&client, slot);
    for (int slot = 0; client.outstanding > 0; slot = (slot + 1) % plan.jobs) {
        if (plan.timerfds)
            collect_fired(&client, epoll);
        else
            collect(&client, slot);
    }
    return EXIT_SUCCESS;
}

static bool read_plan(int count, char **arguments)
{
    static const char letters[] = "cjilsd";
    int *const numbers[] = {&plan.clients,   &plan.jobs,    &plan.idle_clients,
                            &plan.device_us, &plan.seconds, &og_rig.options.delivery_threads};

    og_rig.options.delivery_threads = -1;
    og_rig.options.waiting = OG_WAITING_SPIN;
    for (int letter; (letter = getopt(count, arguments, "c:j:i:l:s:d:tnr")) != -1;) {
        if (letter == 't')
            plan.timerfds = true;
        else if (letter == 'n')
            og_rig.options.waiting = OG_WAITING_NAP;
        else if (letter == 'r')
            plan.relays = true;
        else if (letter == '?')
            return false;
        else
            *numbers[strchr(letters, letter) - letters] = (int)strtol(optarg, NULL, 10);
    }
    return optind == count && plan.clients > 0 && plan.jobs > 0 && plan.jobs <= OG_SLOTS &&
           plan.seconds > 0 && plan.device_us >= 0;
}

static double cpu_ns(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* Returns the least latency that at least `wanted` answers stayed within, and how many did. */
static int find_latency(const uint32_t *latencies, uint64_t wanted, uint64_t *count)
{
    int us = 0;

    for (*count = 0; us < LONGEST_US && *count < wanted; us++)
        for (int client = 0; client < plan.clients; client++)
            *count += latencies[(size_t)client * LONGEST_US + us];
    return us;
}

static bool report(const uint32_t *latencies, double scheduler_ns, double service_ns)
{
    uint64_t answers = 0;
    uint64_t within = 0;

    find_latency(latencies, UINT64_MAX, &answers);
    double count = (double)answers;
    printf("%.0f answers/s, %.1f per batch, p50 %d us, p99 %d us; CPU per answer: scheduler %.0f "
           "ns, other threads %.0f ns\n",
           count / plan.seconds, count / (double)og_rig_counter("batches"),
           find_latency(latencies, answers / 2, &within),
           find_latency(latencies, answers - answers / 100, &within), scheduler_ns / count,
           (service_ns - scheduler_ns) / count);
    return answers > 0 && og_rig_counter("rsa_private_ops") == (int64_t)answers;
}

static bool start_relay(void)
{
    char address[OG_IP_TEXT_BYTES];

    if (!og_listen_address(og_rig.socket, address))
        return false;
    relay.waiting = og_rig.options.waiting == OG_WAITING_SPIN ? "spin" : "nap";
    og_node_start_relay(
        &relay, og_certificate_issue("relay", (struct og_certificate_order){.subject = "web"}),
        address, NULL);
    return og_node_await(&relay, "upstreams_ready", 1);
}

static bool report_relay(void)
{
    clockid_t clock;

    if (clock_getcpuclockid(relay.service.pid, &clock) != 0)
        return false;
    printf("the relay: %.1f per batch, %.0f ns of CPU per answer\n",
           (double)og_rig_counter("rsa_private_ops") / (double)og_node_counter(&relay, "batches"),
           cpu_ns(clock) / (double)og_rig_counter("rsa_private_ops"));
    return og_test_service_stop(&relay.service);
}

static bool measure(const uint32_t *latencies)
{
    clockid_t scheduler_clock;
    struct og_peer idle;
    bool sound = og_rig_start(OG_SERVICE_READY) && (!plan.relays || start_relay());

    for (int i = 0; i < plan.idle_clients; i++)
        sound &= og_peer_open(&idle, clients_socket) == OG_WELCOME_ACCEPTED;
    pthread_getcpuclockid(og_rig.thread, &scheduler_clock);
    double scheduler_ns = cpu_ns(scheduler_clock);
    double service_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0, status = 0; i < plan.clients && wait(&status) > 0; i++)
        sound &= status == 0;
    sound &= report(latencies, cpu_ns(scheduler_clock) - scheduler_ns,
                    cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - service_ns);
    sound &= !plan.relays || report_relay();
    return og_rig_stop() && sound;
}

int main(int count, char **arguments)
{
    struct rlimit descriptors;

    og_rig_prepare();
    if (!read_plan(count, arguments)) {
        fputs(usage, stderr);
        return EXIT_FAILURE;
    }
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    if (plan.relays) {
        og_rig_listen();
        og_test_socket_name(relay.service.socket);
        clients_socket = relay.service.socket;
    }
    og_fake.room = 32;
    og_fake.latency_ns = plan.device_us * OG_NS_PER_US;

    uint32_t *latencies = mmap(NULL, sizeof(uint32_t) * LONGEST_US * plan.clients,
                               PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t end_ns = og_now_ns() + plan.seconds * OG_NS_PER_S;
    for (int i = 0; latencies != MAP_FAILED && i < plan.clients; i++)
        if (fork() == 0)
            _exit(run_client(latencies + (size_t)i * LONGEST_US, end_ns));
    if (latencies != MAP_FAILED && measure(latencies))
        return EXIT_SUCCESS;
    fputs("service_load: a client failed, or the service's count differs\n", stderr);
    return EXIT_FAILURE;
}
