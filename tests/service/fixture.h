/* The steps that most tests of the service begin and end with. */
#ifndef OG_TESTS_FIXTURE_H
#define OG_TESTS_FIXTURE_H

#include <sys/syscall.h>
#include <unistd.h>

#include "tests/service/rig.h"
#include "tests/support/suite.h"

enum {
    ALLOWED_GROUP = 61000,
};

static const struct og_cheap_key usual_key = {.id = 0, .secret = 0x21};

/* Connects a peer and gives it the usual key. */
static inline void join(struct og_peer *peer)
{
    CU_ASSERT_FATAL(og_peer_open(peer, og_rig.socket) == OG_WELCOME_ACCEPTED);
    CU_ASSERT(og_peer_add_key(peer, usual_key) == OG_KEY_STATE_READY);
}

/* The bare system calls change this thread's ids alone, so the service's stay as they are. */
static inline int open_as(struct og_peer *peer, uid_t user, gid_t group, gid_t supplementary)
{
    const gid_t groups[] = {1, supplementary};

    syscall(SYS_setgroups, OG_COUNT(groups), groups);
    syscall(SYS_setresgid, -1, group, -1);
    CU_ASSERT(syscall(SYS_setresuid, -1, user, -1) == 0);
    int welcome = og_peer_open(peer, og_rig.socket);
    syscall(SYS_setresuid, -1, 0, -1);
    syscall(SYS_setresgid, -1, 0, -1);
    return welcome;
}

/* After og_rig_prepare. */
static inline void start_with(struct og_peer *peers, size_t count)
{
    CU_ASSERT_FATAL(og_rig_start(OG_SERVICE_READY));
    for (size_t i = 0; i < count; i++)
        join(&peers[i]);
}

static inline void finish_with(struct og_peer *peers, size_t count)
{
    CU_ASSERT(og_rig_stop());
    for (size_t i = 0; i < count; i++)
        og_peer_close(&peers[i]);
}

/* Leaves one request on the device, in slot 0, and the device with no room for more. */
static inline void occupy_device(struct og_peer *peer)
{
    og_fake.room = 1;
    og_fake.holds_batches = true;
    og_peer_submit(peer, 0, usual_key);
    CU_ASSERT(og_rig_await("in_flight", 1));
}

#endif
