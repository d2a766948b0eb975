/* The monotonic clock, and waiting on a word that may lie in memory shared between processes. */
#ifndef OG_BASE_WAIT_H
#define OG_BASE_WAIT_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define OG_NS_PER_US UINT64_C(1000)
#define OG_NS_PER_MS UINT64_C(1000000)
#define OG_NS_PER_S UINT64_C(1000000000)
#define OG_NO_DEADLINE UINT64_MAX

/* CLOCK_MONOTONIC, which every deadline refers to. */
static inline uint64_t og_now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * OG_NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline struct timespec og_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / OG_NS_PER_S), (long)(ns % OG_NS_PER_S)};
}

/* One turn of a spin loop. */
static inline void og_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/*
 * Sleeps while the word holds `expected`. False once the deadline has passed. True may be spurious,
 * so the caller reads the word again.
 */
bool og_futex_wait(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline_ns);

/* Sleeps that long, or until a signal. Unlike nanosleep it is no cancellation point. */
void og_nap(uint64_t ns);

/* Wakes every waiter. */
void og_futex_wake(_Atomic uint32_t *word);

#endif
