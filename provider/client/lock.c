#include "client/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static int holders_cancel_state;
/* Changes only in a new child, which has one thread. */
static unsigned generation;

void og_lock(void)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_mutex_lock(&mutex);
    holders_cancel_state = cancel_state;
}

void og_unlock(void)
{
    int cancel_state = holders_cancel_state;

    pthread_mutex_unlock(&mutex);
    pthread_setcancelstate(cancel_state, NULL);
}

unsigned og_generation(void)
{
    return generation;
}

void og_next_generation(void)
{
    generation++;
}
