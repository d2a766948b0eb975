#include "client/host/lock.h"

static pthread_mutex_t mutex;
static int holders_cancel_state;

void og_lock(void)
{
    int cancel_state = og_hold_cancellation();

    og_generation();
    pthread_mutex_lock(&mutex);
    holders_cancel_state = cancel_state;
}

void og_unlock(void)
{
    int cancel_state = holders_cancel_state;

    pthread_mutex_unlock(&mutex);
    og_restore_cancellation(cancel_state);
}

void og_lock_reset(void)
{
    mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}
