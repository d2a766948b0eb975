#include "service/gateway/quotas.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "service/schedule/budget.h"

/* Each key costs the scheduler's thread a hash and a locked page. */
#define RELAYS_KEY_NS (OG_NS_PER_S / 2000)
#define QUOTAS_KEY_NS (OG_NS_PER_S / 8000)
#define KEY_BURST_NS (8 * OG_NS_PER_MS)
/* Relays that send keys and hang up must not leave the others a debt without end. */
#define MOST_DEBT_NS (4 * OG_NS_PER_S)

/* Called with the lock held. NULL for lack of memory. */
static struct og_quota *find_or_add(struct og_quotas *quotas, uint64_t user)
{
    struct og_quota *quota = LIST_FIRST(&quotas->each);

    while (quota != NULL && quota->user != user)
        quota = LIST_NEXT(quota, in_all);
    if (quota == NULL && (quota = calloc(1, sizeof(*quota))) != NULL) {
        quota->all = quotas;
        quota->user = user;
        LIST_INSERT_HEAD(&quotas->each, quota, in_all);
    }
    return quota;
}

struct og_quota *og_quota_join(struct og_quotas *quotas, uint64_t user)
{
    pthread_mutex_lock(&quotas->lock);
    struct og_quota *quota = quotas->vacancies > 0 ? find_or_add(quotas, user) : NULL;
    bool has_place = quota != NULL && quota->relays < OG_HELD_PER_VACANCY * quotas->vacancies;
    if (has_place) {
        quota->relays++;
        quotas->vacancies--;
    }
    pthread_mutex_unlock(&quotas->lock);
    return has_place ? quota : NULL;
}

void og_quota_leave(struct og_quota *quota)
{
    struct og_quotas *quotas = quota->all;

    pthread_mutex_lock(&quotas->lock);
    quotas->vacancies++;
    if (--quota->relays == 0) {
        LIST_REMOVE(quota, in_all);
        free(quota);
    }
    pthread_mutex_unlock(&quotas->lock);
}

/* `paced_ns` runs ahead of the clock while keys come quickly. Returns its new value. */
static uint64_t pace(_Atomic uint64_t *paced_ns, uint64_t now_ns, uint64_t interval_ns)
{
    uint64_t before_ns = *paced_ns, after_ns;

    do
        after_ns = og_clamp(before_ns, now_ns, now_ns + MOST_DEBT_NS) + interval_ns;
    while (!atomic_compare_exchange_weak(paced_ns, &before_ns, after_ns));
    return after_ns;
}

uint64_t og_quota_pace_key(struct og_quota *quota, _Atomic uint64_t *relays_paced_ns,
                           uint64_t now_ns)
{
    return og_excess(og_max(pace(relays_paced_ns, now_ns, RELAYS_KEY_NS),
                            pace(&quota->keys_paced_ns, now_ns, QUOTAS_KEY_NS)),
                     KEY_BURST_NS);
}
