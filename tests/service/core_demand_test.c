/* When the service stops spinning, and when it tells clients that they outnumber the cores. */
#include "base/wait.h"
#include "service/state.h"
#include "tests/support/suite.h"

#define MS OG_NS_PER_MS

/* Spins for 100 ms, losing the core for `lost_ms` after every 3 ms. False once told to stop. */
static bool spin(struct og_core_demand *core_demand, uint64_t *now_ns, uint64_t lost_ms)
{
    for (uint64_t end_ns = *now_ns + 100 * MS, turn = 1; *now_ns < end_ns; turn++) {
        *now_ns += turn % 300 == 0 ? lost_ms * MS : MS / 100;
        if (!og_core_demand_allows_spinning(core_demand, *now_ns))
            return false;
    }
    return true;
}

static void spinning_stops_on_a_shared_core_and_resumes(void)
{
    struct og_core_demand core_demand = {0};
    uint64_t now_ns = OG_NS_PER_S;

    CU_ASSERT(spin(&core_demand, &now_ns, 0));
    CU_ASSERT_FALSE(spin(&core_demand, &now_ns, 3));
    CU_ASSERT_FALSE(spin(&core_demand, &now_ns, 0));
    now_ns += OG_NS_PER_S;
    core_demand.last_turn_ns = 0;
    CU_ASSERT(spin(&core_demand, &now_ns, 0));
}

static void only_clients_lately_at_work_count(void)
{
    static struct og_service service;
    static struct og_peer_connection connections[9];
    static struct og_region region;
    struct og_peer_connection_list *serving = &service.connections[OG_PEER_SERVING];

    TAILQ_INIT(serving);
    service.now_ns = 100 * OG_NS_PER_S;
    for (size_t i = 0; i < OG_COUNT(connections); i++) {
        connections[i].region = &region;
        connections[i].heard_ns = i < 2 ? OG_NS_PER_S : service.now_ns;
        TAILQ_INSERT_TAIL(serving, &connections[i], in_stage);
    }
    og_core_demand_count_callers(&service.core_demand, serving, 4, service.now_ns);
    CU_ASSERT_FALSE(service.core_demand.many_callers);

    service.now_ns += OG_NS_PER_S;
    connections[0].heard_ns = service.now_ns;
    og_core_demand_count_callers(&service.core_demand, serving, 4, service.now_ns);
    CU_ASSERT(service.core_demand.many_callers);

    service.now_ns += 10 * OG_NS_PER_S;
    og_core_demand_count_callers(&service.core_demand, serving, 4, service.now_ns);
    CU_ASSERT_FALSE(service.core_demand.many_callers);
}

static void each_thread_of_a_client_counts(void)
{
    static struct og_region region;
    struct og_peer_connection connection = {.region = &region};
    struct og_peer_connection_list serving = TAILQ_HEAD_INITIALIZER(serving);
    struct og_core_demand core_demand = {0};
    const uint32_t threads[] = {7, 8, 0, UINT32_MAX};

    TAILQ_INSERT_TAIL(&serving, &connection, in_stage);
    for (size_t i = 0; i < OG_COUNT(threads); i++) {
        region.threads_at_work = threads[i];
        connection.heard_ns += OG_NS_PER_S;
        og_core_demand_count_callers(&core_demand, &serving, 4, connection.heard_ns);
        CU_ASSERT(core_demand.many_callers == (threads[i] >= 8));
    }
}

static void only_a_relay_leaves_each_caller_its_core(void)
{
    static struct og_region region;
    struct og_peer_connection connection = {.region = &region};
    struct og_peer_connection_list serving = TAILQ_HEAD_INITIALIZER(serving);
    struct og_core_demand relay = {.is_relay = true}, with_device = {0};
    const uint32_t threads[] = {3, 4, 9, 1};
    uint64_t now_ns = OG_NS_PER_S;

    TAILQ_INSERT_TAIL(&serving, &connection, in_stage);
    for (size_t i = 0; i < OG_COUNT(threads); i++) {
        region.threads_at_work = threads[i];
        connection.heard_ns = now_ns;
        og_core_demand_count_callers(&relay, &serving, 4, now_ns);
        og_core_demand_count_callers(&with_device, &serving, 4, now_ns);
        relay.last_turn_ns = with_device.last_turn_ns = 0;
        CU_ASSERT(spin(&relay, &now_ns, 0) == (threads[i] < 4));
        CU_ASSERT(spin(&with_device, &now_ns, 0));
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(spinning_stops_on_a_shared_core_and_resumes),
        OG_TEST(only_clients_lately_at_work_count),
        OG_TEST(each_thread_of_a_client_counts),
        OG_TEST(only_a_relay_leaves_each_caller_its_core),
    };

    return og_test_main("service core_demand", tests, OG_COUNT(tests));
}
