#include "base/wait.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

bool og_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns)
{
    struct timespec deadline = og_timespec(deadline_ns);

    /* Only the BITSET form takes an absolute time. */
    if (syscall(SYS_futex, word, FUTEX_WAIT_BITSET, expected,
                deadline_ns == OG_NO_DEADLINE ? NULL : &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY) == 0)
        return true;
    return errno == EAGAIN || (errno != ETIMEDOUT && og_now_ns() < deadline_ns);
}

void og_nap(uint64_t ns)
{
    _Atomic uint32_t never_woken = 0;
    int callers_errno = errno;

    og_futex_wait(&never_woken, 0, og_now_ns() + ns);
    errno = callers_errno;
}

void og_futex_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
