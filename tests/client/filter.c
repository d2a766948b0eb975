#include "tests/client/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/support/suite.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))

enum {
    MOST_CALLS = 32,
};

static bool install(struct sock_filter *rules, size_t count)
{
    struct sock_fprog filter = {(unsigned short)count, rules};

    return prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL) == 0 &&
           prctl(PR_SET_SECCOMP, (unsigned long)SECCOMP_MODE_FILTER, &filter) == 0;
}

static bool install_list(const int *calls, size_t count, uint32_t listed, uint32_t others)
{
    struct sock_filter rules[MOST_CALLS + 3] = {LOAD(nr)};

    if (count > MOST_CALLS)
        return false;
    for (size_t i = 0; i < count; i++)
        rules[1 + i] =
            (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], count - i, 0);
    rules[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    rules[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    return install(rules, count + 3);
}

bool og_allow_only(const int *calls, size_t count)
{
    return install_list(calls, count, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
}

bool og_forbid(const int *calls, size_t count)
{
    return install_list(calls, count, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
}

bool og_refuse_advice(int advice)
{
    struct sock_filter rules[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3),
        LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, advice, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return install(rules, OG_COUNT(rules));
}
