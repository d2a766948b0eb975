#include "tests/service/rig.h"

#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/names.h"

struct og_rig og_rig;

void og_rig_prepare(void)
{
    og_fake_reset();
    og_test_socket_name(og_rig.socket);
    og_service_defaults(&og_rig.options);
    og_rig.options.listeners = &og_rig.listeners;
    og_rig.options.open_backend = og_fake_open;
    og_rig.options.first_retry_ns = 10 * OG_NS_PER_MS;
    og_rig.options.delivery_threads = 2;
    og_rig.options.log = NULL;
}

static void *serve(void *unused)
{
    og_rig.end = og_service_run(&og_rig.options);
    return unused;
}

/* The kernel names whoever last called listen, and clients believe nothing of their own pid. */
static bool listen_as_another_process(void)
{
    int status = -1;

    if (!og_listeners_add(&og_rig.listeners, og_rig.socket, true))
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(listen(og_rig.listeners.each[0].socket, SOMAXCONN) != 0);
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool og_rig_launch(void)
{
    og_rig.options.stop_descriptor = eventfd(0, EFD_CLOEXEC);
    return listen_as_another_process() && pthread_create(&og_rig.thread, NULL, serve, NULL) == 0;
}

bool og_rig_start(enum og_service_state state)
{
    char text[64];

    snprintf(text, sizeof(text), "\"state\": \"%s\"", og_service_state_name(state));
    return og_rig_launch() && og_test_await_status(og_rig.socket, text);
}

bool og_rig_stop(void)
{
    /* A device that opened now would begin a self-test, for which a stop does not wait long. */
    og_fake.missing = true;
    og_fake.holds_open = og_fake.holds_loads = og_fake.holds_batches = false;
    eventfd_write(og_rig.options.stop_descriptor, 1);
    pthread_join(og_rig.thread, NULL);
    close(og_rig.options.stop_descriptor);
    og_listeners_close(&og_rig.listeners);
    return og_rig.end == OG_END_STOPPED && og_fake.broken_rules == 0 && og_fake.backends == 0;
}

int64_t og_rig_counter(const char *name)
{
    return og_test_counter(og_rig.socket, name);
}

bool og_rig_await(const char *name, int64_t value)
{
    char text[96];

    snprintf(text, sizeof(text), "\"%s\": %" PRId64 ",", name, value);
    return og_test_await_status(og_rig.socket, text);
}

bool og_await_value(_Atomic int *number, int value)
{
    for (uint64_t start = og_now_ns(); *number != value; usleep(1000))
        if (og_now_ns() - start > OG_PATIENCE_NS)
            return false;
    return true;
}
