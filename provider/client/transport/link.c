#include "client/transport/link.h"

#include <errno.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/sandbox.h"
#include "client/log.h"
#include "client/transport/autostart.h"
#include "client/transport/dial.h"

#define SHORTEST_DIAL_PAUSE_NS (2 * OG_NS_PER_MS)
/* Where nothing listens a dial takes microseconds; being turned away costs both sides more. */
#define LONGEST_PAUSE_IF_ABSENT_NS (250 * OG_NS_PER_MS)
#define LONGEST_PAUSE_IF_REFUSED_NS (4 * OG_NS_PER_S)

#define SHORTEST_START_PAUSE_NS OG_NS_PER_S
#define LONGEST_START_PAUSE_NS (600 * OG_NS_PER_S)

#define GREETING_PATIENCE_NS (10 * OG_NS_PER_S)
/* An OpenCL driver may compile its kernels first. */
#define STARTING_PATIENCE_NS (180 * OG_NS_PER_S)
/* A service also ends when another was started at the same moment, and is about to listen. */
#define RIVAL_PATIENCE_NS (250 * OG_NS_PER_MS)
/* A request unanswered for this long after its deadline is lost, and the connection with it. */
#define LONGEST_STALL_NS (2 * OG_NS_PER_S)
/* For keys that the service has already. Two system calls are too many for each operation. */
#define TRUST_CHECK_INTERVAL_NS OG_NS_PER_MS

static struct og_readiness not_ready(enum og_cpu_reason reason)
{
    return (struct og_readiness){OG_NOT_READY, reason};
}

static struct og_readiness wait_up_to(struct og_link *link, uint64_t patience_ns, uint64_t now_ns)
{
    if (link->waiting_since_ns == 0)
        link->waiting_since_ns = now_ns;
    if (link->impatient || now_ns >= link->waiting_since_ns + patience_ns)
        return not_ready(OG_CPU_DEADLINE);
    return (struct og_readiness){OG_READY_SOON, OG_CPU_NO_SERVICE};
}

static void hang_up(struct og_link *link)
{
    if (link->connection != NULL) {
        og_connection_close(link->connection);
        og_connection_release(link->connection);
        link->inheritable = (struct og_descriptor){0};
    }
    link->connection = NULL;
    link->welcomed = false;
    link->waiting_since_ns = 0;
}

static void close_inherited_socket(struct og_link *link)
{
    if (link->inheritable.inode != 0)
        og_descriptor_close(&link->inheritable);
    link->inheritable = (struct og_descriptor){0};
}

void og_link_close(struct og_link *link, const struct og_settings *settings)
{
    hang_up(link);
    if (link->inheritable.inode != 0 && !og_sandbox_forbids(settings->offload_was_requested))
        close_inherited_socket(link);
}

static struct og_readiness retry_later(struct og_link *link, enum og_cpu_reason reason,
                                       uint64_t now_ns)
{
    uint64_t longest_ns =
        reason == OG_CPU_NO_SERVICE ? LONGEST_PAUSE_IF_ABSENT_NS : LONGEST_PAUSE_IF_REFUSED_NS;

    hang_up(link);
    link->reason = reason;
    link->next_dial_ns = now_ns + og_min(link->dial_pause_ns, longest_ns);
    link->dial_pause_ns = og_clamp(link->dial_pause_ns * 2, SHORTEST_DIAL_PAUSE_NS, longest_ns);
    return not_ready(reason);
}

bool og_link_confirm_trust(struct og_link *link, uint64_t now_ns)
{
    link->next_trust_check_ns = now_ns + TRUST_CHECK_INTERVAL_NS;
    if (!link->is_trusted_as_own_user || og_is_open_to_own_user())
        return true;
    retry_later(link, OG_CPU_UNTRUSTED_SERVICE, now_ns);
    return false;
}

void og_link_note_answer(struct og_link *link)
{
    link->dial_pause_ns = 0;
}

void og_link_give_up(struct og_link *link, uint64_t now_ns)
{
    link->impatient = true;
    retry_later(link, OG_CPU_DEADLINE, now_ns);
}

static bool start_service(struct og_starts *starts, const struct og_settings *settings,
                          uint64_t now_ns)
{
    if (!settings->autostart || now_ns < starts->next_ns || !og_trusts_own_user())
        return false;
    starts->pause_ns =
        og_clamp(starts->pause_ns * 2, SHORTEST_START_PAUSE_NS, LONGEST_START_PAUSE_NS);
    starts->next_ns = now_ns + starts->pause_ns;
    starts->found_no_device = false;

    pid_t service = og_autostart(settings);
    if (service > 0) {
        starts->last = service;
        starts->last_ns = now_ns;
        starts->expected_until_ns = now_ns + GREETING_PATIENCE_NS;
    }
    return service > 0;
}

/* Returns whether it has started a service. */
static bool handle_absence(struct og_starts *starts, const struct og_settings *settings,
                           uint64_t now_ns)
{
    if (now_ns >= starts->expected_until_ns)
        return start_service(starts, settings, now_ns);
    if (starts->last > 0 && og_process_has_ended(starts->last)) {
        starts->last = 0;
        starts->expected_until_ns = now_ns + RIVAL_PATIENCE_NS;
    }
    return false;
}

static enum og_cpu_reason explain_failed_dial(const struct og_dial_report *report)
{
    int error = report->attempts[report->count - 1].error;

    if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS)
        return OG_CPU_NO_RESOURCES;
    for (unsigned i = 0; i < report->count; i++)
        if (report->attempts[i].untrusted)
            return OG_CPU_UNTRUSTED_SERVICE;
    return OG_CPU_NO_SERVICE;
}

/* An absent service is dialled several times a second, so only a change is worth a line. */
static void log_dial(struct og_link *link, const struct og_dial_report *report, bool started)
{
    const struct og_dial_attempt *last = &report->attempts[report->count - 1];
    const int result = last->untrusted ? EPERM : last->error;

    for (unsigned i = 0; i < report->count && (started || result != link->logged_dial - 1); i++) {
        const struct og_dial_attempt *attempt = &report->attempts[i];
        const char *text = attempt->untrusted           ? "the listener is not trusted"
                           : attempt == last && started ? "starting a service"
                           : attempt->error != 0        ? strerrordesc_np(attempt->error)
                                                        : "connected";
        og_client_log("dialled", (const char *[]){"socket", attempt->name, "result", text, NULL},
                      NULL);
    }
    link->logged_dial = result + 1;
}

static void dial(struct og_link *link, const struct og_settings *settings, struct og_trust *trust,
                 uint64_t now_ns)
{
    struct og_starts *starts = &link->starts;
    struct og_dial_report report;

    link->dialling = true;
    og_unlock();
    int cancel_state = og_hold_cancellation();
    close_inherited_socket(link);
    int fd = og_dial(settings, trust, &report);
    const struct og_dial_attempt *last = &report.attempts[report.count - 1];
    struct og_connection *connection =
        fd >= 0 ? og_connection_open(fd, settings->offload_was_requested) : NULL;
    bool absent = last->error == ENOENT || last->error == ECONNREFUSED;
    bool started = absent && handle_absence(starts, settings, now_ns);
    log_dial(link, &report, started);
    og_restore_cancellation(cancel_state);
    og_lock();
    link->dialling = false;

    if (fd >= 0)
        starts->expected_until_ns = 0;
    if (connection != NULL) {
        link->connection = connection;
        link->inheritable = connection->socket;
        link->service = last->peer.pid;
        link->is_trusted_as_own_user = last->is_trusted_as_own_user;
        return;
    }
    link->impatient &= !started;
    if (absent && now_ns < starts->expected_until_ns)
        link->dial_pause_ns = og_excess(now_ns, starts->last_ns) / 4 + OG_NS_PER_MS;
    if (last->error == EAGAIN && starts->expected_until_ns == 0 && !link->impatient)
        starts->expected_until_ns = now_ns + GREETING_PATIENCE_NS; /* its backlog is full */

    enum og_cpu_reason reason = fd >= 0 ? OG_CPU_NO_RESOURCES : explain_failed_dial(&report);
    retry_later(link,
                reason == OG_CPU_NO_SERVICE && starts->found_no_device ? OG_CPU_NO_DEVICE : reason,
                now_ns);
}

static struct og_readiness read_welcome(struct og_link *link, uint64_t now_ns)
{
    struct og_descriptor *socket = &link->connection->socket;
    struct og_message welcome;

    if (now_ns < link->next_dial_ns)
        return wait_up_to(link, GREETING_PATIENCE_NS, now_ns);
    if (!og_descriptor_is_ours(socket))
        return retry_later(link, OG_CPU_NO_SERVICE, now_ns);

    ssize_t length = og_dial_receive(socket->fd, &welcome, sizeof(welcome));
    if (length < 0 && errno == EAGAIN) {
        struct og_readiness readiness = wait_up_to(link, GREETING_PATIENCE_NS, now_ns);
        link->next_dial_ns = now_ns + og_min(og_excess(now_ns, link->waiting_since_ns) / 4,
                                             LONGEST_PAUSE_IF_ABSENT_NS);
        return readiness;
    }
    if (length == 0 || (length < 0 && errno != EMSGSIZE))
        return retry_later(link, OG_CPU_NO_SERVICE, now_ns);
    if (length != sizeof(welcome) || welcome.magic != OG_PROTOCOL_MAGIC ||
        welcome.type != OG_MESSAGE_WELCOME || welcome.version != OG_PROTOCOL_VERSION ||
        welcome.id == OG_WELCOME_OTHER_VERSION)
        return retry_later(link, OG_CPU_OTHER_VERSION, now_ns);
    if (welcome.id != OG_WELCOME_ACCEPTED)
        return retry_later(
            link, welcome.id == OG_WELCOME_FULL ? OG_CPU_QUEUE_FULL : OG_CPU_NO_SERVICE, now_ns);

    link->welcomed = true;
    link->impatient = false;
    link->waiting_since_ns = 0;
    return (struct og_readiness){.state = OG_READY};
}

static struct og_readiness check_stall(struct og_link *link, uint64_t now_ns)
{
    if (!og_connection_is_alive(link->connection, now_ns))
        return retry_later(link, OG_CPU_NO_SERVICE, now_ns);
    if (now_ns >= link->connection->stalled_since_ns + LONGEST_STALL_NS)
        og_link_give_up(link, now_ns);
    return not_ready(OG_CPU_DEADLINE);
}

static struct og_readiness check_device(struct og_link *link, const struct og_settings *settings,
                                        uint64_t now_ns)
{
    struct og_connection *connection = link->connection;
    const struct og_service_notices *notices = &connection->region->notices;
    struct og_starts *starts = &link->starts;
    uint32_t state = notices->state;

    if (state == OG_SERVICE_STARTING && og_connection_is_alive(connection, now_ns))
        return wait_up_to(link, STARTING_PATIENCE_NS, now_ns);
    if (state == OG_SERVICE_NO_DEVICE || (state == OG_SERVICE_READY && notices->device_is_cpu &&
                                          settings->offload == OG_OFFLOAD_AUTO)) {
        /* Another program's service may have failed through that program's limits alone. */
        if (link->service == starts->last && starts->last != 0) {
            starts->next_ns = now_ns + LONGEST_START_PAUSE_NS;
            starts->found_no_device = true;
            starts->last = 0;
        }
        link->dial_pause_ns = og_max(link->dial_pause_ns, LONGEST_PAUSE_IF_ABSENT_NS);
        return retry_later(link, OG_CPU_NO_DEVICE, now_ns);
    }
    if (state != OG_SERVICE_READY || !og_connection_is_open(connection))
        return retry_later(link, OG_CPU_NO_SERVICE, now_ns);

    og_connection_reclaim_slots(connection, now_ns);
    if (connection->stalled_since_ns != 0)
        return check_stall(link, now_ns);

    link->waiting_since_ns = 0;
    starts->pause_ns = 0;
    starts->next_ns = og_min(starts->next_ns, starts->last_ns + SHORTEST_START_PAUSE_NS);
    starts->found_no_device = false;
    return (struct og_readiness){.state = OG_READY};
}

static struct og_readiness check_connection(struct og_link *link,
                                            const struct og_settings *settings, uint64_t now_ns)
{
    if (now_ns >= link->next_trust_check_ns && !og_link_confirm_trust(link, now_ns))
        return not_ready(OG_CPU_UNTRUSTED_SERVICE);
    if (!link->welcomed) {
        struct og_readiness greeting = read_welcome(link, now_ns);
        if (greeting.state != OG_READY)
            return greeting;
    }
    return check_device(link, settings, now_ns);
}

struct og_readiness og_link_check(struct og_link *link, const struct og_settings *settings,
                                  struct og_trust *trust, uint64_t now_ns)
{
    og_assert_locked();
    if (og_sandbox_forbids(settings->offload_was_requested))
        return not_ready(og_sandbox_saw_no_device() ? OG_CPU_NO_DEVICE : OG_CPU_SANDBOXED);
    if (link->dialling)
        return (struct og_readiness){OG_READY_SOON, OG_CPU_NO_SERVICE};
    /* This ends: each failure but the first puts the next dial in the future. */
    for (;;) {
        if (link->connection != NULL) {
            struct og_readiness readiness = check_connection(link, settings, now_ns);
            if (link->connection != NULL)
                return readiness;
        }
        if (now_ns < link->next_dial_ns)
            break;
        dial(link, settings, trust, now_ns);
    }
    if (now_ns < link->starts.expected_until_ns)
        return (struct og_readiness){OG_READY_SOON, link->reason};
    return not_ready(link->reason);
}

void og_link_reset_in_child(struct og_link *link)
{
    *link = (struct og_link){.starts = link->starts, .inheritable = link->inheritable};
}
