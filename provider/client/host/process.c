#include "client/host/process.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"

enum {
    /* In place of a process id, where the kernel clears the marks in each child. */
    THIS_PROCESS = -1,
};

/* Which process has begun to make the state its own, and which has finished. */
struct marks {
    _Atomic pid_t claimed, ready;
};

static struct marks inherited_marks;
static struct marks *_Atomic current_marks = &inherited_marks;
/* Written before `ready`. */
static unsigned generation;
static void (*_Atomic reset_state)(void);

void og_on_first_call_after_fork(void (*reset)(void))
{
    reset_state = reset;
}

__attribute__((noinline)) static void start_afresh(struct marks *marks, pid_t process)
{
    if (atomic_exchange(&marks->claimed, process) == process) {
        /* The first thread takes microseconds, and makes no system call. */
        while (marks->ready != process)
            og_nap(OG_NS_PER_US);
        return;
    }
    generation++;
    if (reset_state != NULL)
        reset_state();
    marks->ready = process;
}

unsigned og_generation(void)
{
    struct marks *marks = current_marks;
    pid_t process = marks == &inherited_marks ? getpid() : THIS_PROCESS;

    if (atomic_load_explicit(&marks->ready, memory_order_acquire) != process)
        start_afresh(marks, process);
    return generation;
}

void og_watch_forks_cheaply(void)
{
    struct marks *inherited = &inherited_marks;

    if (current_marks != inherited)
        return;
    struct marks *page =
        mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return;
    /* The page says that the state is this process's, so that must be true first. */
    og_generation();
    page->claimed = page->ready = THIS_PROCESS;
    if (madvise(page, sizeof(*page), MADV_WIPEONFORK) != 0 ||
        !atomic_compare_exchange_strong(&current_marks, &inherited, page))
        munmap(page, sizeof(*page));
}
