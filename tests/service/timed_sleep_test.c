/* When the service sleeps through an operation, and when it wakes. Time is simulated. */
#include <string.h>

#include "base/wait.h"
#include "service/state.h"
#include "tests/support/suite.h"

#define US OG_NS_PER_US

static struct og_service service;
static struct og_peer_connection connection;
static struct og_region region;
static struct og_flight flight;

static void launch_alone(unsigned times)
{
    static struct og_rsa_task task = {.length = 256};

    flight = (struct og_flight){
        .tasks = &task, .count = 1, .alone = true, .launched_ns = service.now_ns};
    for (unsigned i = 0; i < times; i++)
        og_forecast_launched(&service.forecast, &flight);
}

/* One client, whose tenth operation in a row has just been launched and will take 200 us. */
static void prepare(void)
{
    memset(&service, 0, sizeof(service));
    service.now_ns = OG_NS_PER_S;
    connection = (struct og_peer_connection){.region = &region};
    region.doorbell_wanted = 0;
    TAILQ_INIT(&service.watched.members);
    og_watch_list_add(&service.watched, &connection, service.now_ns);
    launch_alone(10);
    service.forecast.classes[0].lone_ns = 200 * US;
    service.scheduler.running[0] = &flight;
    service.scheduler.running_count = service.scheduler.busy_count = 1;
}

static void it_wakes_before_the_answer_and_hears_new_requests_meanwhile(void)
{
    prepare();
    uint64_t wake_ns = og_timed_sleep_begin(&service);
    CU_ASSERT(wake_ns > service.now_ns + 120 * US && wake_ns < service.now_ns + 200 * US);
    CU_ASSERT(region.doorbell_wanted == 1);
    og_timed_sleep_end(&service, wake_ns, wake_ns);
    CU_ASSERT(region.doorbell_wanted == 0);
}

static void it_wakes_earlier_where_sleeps_run_over(void)
{
    uint64_t seed = 7, wake_ns = 0;
    unsigned late = 0;

    prepare();
    for (int i = 0; i < 1000; i++) {
        wake_ns = og_timed_sleep_begin(&service);
        uint64_t woke_ns = wake_ns + 40 * US + og_test_random(&seed) % (30 * US);
        og_timed_sleep_end(&service, wake_ns, woke_ns);
        late += woke_ns > service.now_ns + 200 * US;
    }
    CU_ASSERT(wake_ns > service.now_ns + 80 * US);
    CU_ASSERT(late < 10);
}

static void it_stays_awake_for_several_callers(void)
{
    prepare();
    flight.alone = false;
    og_forecast_launched(&service.forecast, &flight);
    launch_alone(3);
    CU_ASSERT(og_timed_sleep_begin(&service) == 0);

    prepare();
    service.queue.budget.used = 1;
    CU_ASSERT(og_timed_sleep_begin(&service) == 0);
    CU_ASSERT(region.doorbell_wanted == 0);
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(it_wakes_before_the_answer_and_hears_new_requests_meanwhile),
        OG_TEST(it_wakes_earlier_where_sleeps_run_over),
        OG_TEST(it_stays_awake_for_several_callers),
    };

    return og_test_main("service/timed_sleep", tests, OG_COUNT(tests));
}
