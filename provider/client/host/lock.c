#include "client/host/lock.h"

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static int holders_cancel_state;

#ifdef NDEBUG
#define note_held(held) ((void)0)
#else
static _Thread_local bool is_held;
#define note_held(held) (assert(is_held != (held)), is_held = (held))

bool og_holds_lock(void)
{
    return is_held;
}
#endif

void og_lock(void)
{
    int cancel_state = og_hold_cancellation();

    og_generation();
    note_held(true);
    pthread_mutex_lock(&mutex);
    holders_cancel_state = cancel_state;
}

void og_unlock(void)
{
    int cancel_state = holders_cancel_state;

    note_held(false);
    pthread_mutex_unlock(&mutex);
    og_restore_cancellation(cancel_state);
}

void og_lock_reset(void)
{
    mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
#ifndef NDEBUG
    is_held = false;
#endif
}
