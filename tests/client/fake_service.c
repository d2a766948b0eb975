#include "tests/client/fake_service.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/wait.h"
#include "tests/support/service.h"

enum {
    MOST_PEERS = 32,
    CHECKED_SLOTS = 16,
    IDLE_MS = 2,
};

struct peer {
    struct og_region *region;
    uint32_t taken, answered, fired;
    uint16_t waker_to_fire[OG_SLOTS]; /* by position in the ring; the id plus one */
    uint32_t key_tags[OG_KEY_IDS];
    uint8_t moduli[OG_KEY_IDS][OG_NUMBER_BYTES];
    int wakers[OG_WAKER_IDS];
};

static struct og_fake *script;
static struct pollfd watches[MOST_PEERS + 1]; /* the listener comes last */
static struct peer *peers[MOST_PEERS];

void og_fake_answer(const uint8_t *n, unsigned operation, const uint8_t *input, size_t length,
                    uint8_t *output)
{
    for (size_t i = 0; i < length; i++)
        output[i] = (uint8_t)((input[i] ^ n[i]) + operation + 1);
}

static void set_waker(struct peer *peer, uint32_t id, int timer)
{
    if (peer->wakers[id] > 0)
        close(peer->wakers[id]);
    peer->wakers[id] = timer;
}

static void hang_up(size_t index)
{
    for (uint32_t id = 0; id < OG_WAKER_IDS; id++)
        set_waker(peers[index], id, 0);
    if (peers[index]->region != NULL)
        munmap(peers[index]->region, sizeof(struct og_region));
    munmap(peers[index], sizeof(struct peer));
    peers[index] = NULL;
    close(watches[index].fd);
    watches[index].fd = -1;
    script->hang_ups++;
}

static void post_notices(struct og_region *region)
{
    region->notices.device_is_cpu = script->device_is_cpu;
    for (int operation = 0; operation < OG_OPERATIONS; operation++)
        for (int bucket = 0; bucket < OG_SIZE_BUCKETS; bucket++)
            region->notices.predicted_us[operation][bucket] = script->predicted_us;
    region->notices.state = script->state;
}

static bool greet(size_t index, int memory)
{
    struct og_message welcome = og_message_make(OG_MESSAGE_WELCOME, script->welcome, 0);

    peers[index]->region =
        mmap(NULL, sizeof(struct og_region), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    close(memory);
    post_notices(peers[index]->region);
    script->hellos++;
    welcome.version = script->version;
    og_socket_send(watches[index].fd, &welcome, sizeof(welcome), -1);
    return script->welcome == OG_WELCOME_ACCEPTED;
}

static void add_key(struct peer *peer, const struct og_key_message *key)
{
    static const uint8_t zeros[OG_NUMBER_BYTES];

    peer->key_tags[key->header.id] = key->header.tag;
    memcpy(peer->moduli[key->header.id], key->n, OG_NUMBER_BYTES);
    script->keys_added++;
    script->private_keys_added += memcmp(key->p, zeros, sizeof(zeros)) != 0;
    peer->region->keys[key->header.id] = key->header.tag << 8 | script->key_state;
}

/* False to hang up. */
static bool obey(size_t index, const struct og_key_message *message, int descriptor)
{
    switch (message->header.type) {
    case OG_MESSAGE_HELLO:
        return greet(index, descriptor);
    case OG_MESSAGE_KEY_ADD:
        if (!script->hangs_up_on_keys)
            add_key(peers[index], message);
        return !script->hangs_up_on_keys;
    case OG_MESSAGE_KEY_DROP:
        script->keys_dropped++;
        return true;
    case OG_MESSAGE_WAKER_ADD:
        set_waker(peers[index], message->header.id, descriptor);
        script->wakers_added++;
        return true;
    case OG_MESSAGE_WAKER_DROP:
        set_waker(peers[index], message->header.id, 0);
        script->wakers_dropped++;
        return true;
    default:
        return message->header.type == OG_MESSAGE_DOORBELL;
    }
}

static void read_socket(size_t index)
{
    static struct og_key_message message;
    int descriptor;

    while (!script->ignores_socket) {
        ssize_t length =
            og_socket_receive(watches[index].fd, &message, sizeof(message), &descriptor);
        if (length < 0)
            return;
        if (length == 0 || !obey(index, &message, descriptor)) {
            hang_up(index);
            return;
        }
    }
}

static void answer(struct peer *peer, uint32_t position)
{
    uint16_t number = peer->region->ring[position];
    struct og_slot *slot = &peer->region->slots[number];
    const struct og_request *request = &slot->request;

    if (atomic_exchange(&script->evicts_next_key, false)) {
        peer->key_tags[request->key_id] = 0;
        peer->region->keys[request->key_id] = request->key_tag << 8 | OG_KEY_STATE_ABSENT;
    }
    slot->answer =
        peer->key_tags[request->key_id] == request->key_tag ? script->answer : OG_ANSWER_KEY_ABSENT;
    og_fake_answer(peer->moduli[request->key_id], request->operation, slot->input, request->length,
                   slot->output);
    peer->waker_to_fire[position] = request->waker_tag == 0 ? 0 : request->waker_id + 1;
    if (number > script->highest_slot)
        script->highest_slot = number;
    if (atomic_exchange(&slot->state, OG_SLOT_DONE) == OG_SLOT_SLEEPING)
        og_futex_wake(&slot->state);
    script->answers++;
}

static void serve(size_t index)
{
    static const struct itimerspec long_ago = {.it_value = {.tv_nsec = 1}};
    struct peer *peer = peers[index];
    uint32_t published = 0;

    if (peer->region != NULL) {
        post_notices(peer->region);
        peer->region->doorbell_wanted = 1;
        published = peer->region->published;
    }
    /* After the ring, so that whatever those requests name has arrived. */
    read_socket(index);
    if (peers[index] == NULL || peer->region == NULL)
        return;
    script->requests += published - peer->taken;
    peer->taken = published;
    while (!script->holds_answers && peer->answered != peer->taken &&
           (script->most_answers == 0 || script->answers < script->most_answers))
        answer(peer, peer->answered++ % OG_SLOTS);
    while (!script->holds_fires && peer->fired != peer->answered) {
        unsigned waker = peer->waker_to_fire[peer->fired++ % OG_SLOTS];
        if (waker != 0 && peer->wakers[waker - 1] > 0)
            timerfd_settime(peer->wakers[waker - 1], TFD_TIMER_ABSTIME, &long_ago, NULL);
    }
}

static void count_unwiped_slots(void)
{
    static const uint8_t zeros[OG_NUMBER_BYTES];
    unsigned count = 0;

    for (size_t i = 0; i < MOST_PEERS; i++) {
        for (size_t j = 0; j < CHECKED_SLOTS && peers[i] != NULL && peers[i]->region != NULL; j++) {
            const struct og_slot *slot = &peers[i]->region->slots[j];
            count += memcmp(slot->input, zeros, sizeof(zeros)) != 0 ||
                     memcmp(slot->output, zeros, sizeof(zeros)) != 0;
        }
    }
    script->unwiped_slots = count;
}

static void accept_peer(int listener)
{
    size_t index = 0;

    while (index < MOST_PEERS && peers[index] != NULL)
        index++;
    int connection = index < MOST_PEERS ? accept(listener, NULL, NULL) : -1;
    if (connection < 0)
        return;
    watches[index].fd = connection;
    peers[index] = mmap(NULL, sizeof(struct peer), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    script->connections++;
}

static _Noreturn void run(void)
{
    struct og_address address;
    struct rlimit files;

    closefrom(STDERR_FILENO + 1);
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    if (script->user != 0 && setuid(script->user) != 0)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_PDEATHSIG, (unsigned long)SIGKILL);

    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0);
    if (!og_address_parse(script->socket, &address) ||
        bind(listener, (struct sockaddr *)&address.un, address.length) != 0 ||
        listen(listener, MOST_PEERS) != 0)
        _exit(EXIT_FAILURE);
    for (size_t i = 0; i <= MOST_PEERS; i++)
        watches[i] = (struct pollfd){i == MOST_PEERS ? listener : -1, POLLIN, 0};
    script->listening = 1;

    for (;;) {
        if (poll(watches, script->ignores_socket ? 0 : MOST_PEERS + 1, IDLE_MS) == 0)
            count_unwiped_slots();
        if (watches[MOST_PEERS].revents != 0)
            accept_peer(listener);
        for (size_t i = 0; i < MOST_PEERS; i++)
            if (peers[i] != NULL)
                serve(i);
    }
}

struct og_fake *og_fake_new(void)
{
    struct og_fake *fake =
        mmap(NULL, sizeof(*fake), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (fake == MAP_FAILED)
        abort();
    og_test_socket_name(fake->socket);
    fake->version = OG_PROTOCOL_VERSION;
    fake->state = OG_SERVICE_READY;
    fake->key_state = OG_KEY_STATE_READY;
    fake->answer = OG_ANSWER_GOOD;
    return fake;
}

void og_fake_start(struct og_fake *fake)
{
    fake->listening = 0;
    pid_t child = fork();
    if (child == 0) {
        script = fake;
        run();
    }
    fake->pid = child;
    if (child < 0 || !og_fake_reaches(&fake->listening, 1))
        abort();
}

void og_fake_kill(struct og_fake *fake)
{
    if (fake->pid > 0) {
        kill(fake->pid, SIGKILL);
        waitpid(fake->pid, NULL, 0);
    }
    fake->pid = 0;
}

void og_fake_free(struct og_fake *fake)
{
    og_fake_kill(fake);
    munmap(fake, sizeof(*fake));
}

bool og_fake_reaches(_Atomic unsigned *counter, unsigned value)
{
    uint64_t deadline_ns = og_now_ns() + 10 * OG_NS_PER_S;

    while (*counter != value && og_now_ns() < deadline_ns)
        usleep(200);
    return *counter == value;
}
