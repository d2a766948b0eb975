/*
 * With ossl-gpud's own main.c, a service over the fake device, which it calls a GPU. The linker
 * sends main's call of og_service_run here. As a relay it finds every name at the addresses in the
 * file that OG_HOSTS_VARIABLE names, and asks no DNS.
 */
#include <stdlib.h>
#include <sys/prctl.h>

#include "tests/relay/node.h"
#include "tests/service/fake_backend.h"

enum og_service_end
og_run_plainly(const struct og_service_options *options) __asm__("__real_og_service_run");
enum og_service_end
og_run_faked(const struct og_service_options *options) __asm__("__wrap_og_service_run");

static struct og_backend *open_backend(const char *name, unsigned device, char note[OG_NOTE_BYTES])
{
    struct og_backend *backend = og_fake_open(name, device, note);

    backend->device_is_cpu = false;
    return backend;
}

static void resolve(const struct og_endpoint *endpoint, struct og_ip_addresses *addresses)
{
    FILE *hosts = fopen(getenv(OG_HOSTS_VARIABLE), "re");
    struct og_endpoint numeric = *endpoint;
    struct og_ip_addresses one;

    *addresses = (struct og_ip_addresses){.why_none = "no such name"};
    while (hosts != NULL && fscanf(hosts, "%15[0-9.] ", numeric.host) == 1) {
        og_endpoint_resolve(&numeric, &one);
        addresses->each[addresses->count++] = one.each[0];
    }
    if (hosts != NULL)
        fclose(hosts);
}

enum og_service_end og_run_faked(const struct og_service_options *options)
{
    struct og_service_options changed = *options;

    /* So that the test may search this process for keys. */
    prctl(PR_SET_DUMPABLE, 1UL);
    og_fake_reset();
    og_fake.room = 32;
    changed.open_backend = open_backend;
    /* A test's bare relays do not ping. */
    changed.relay_silence_ns = 10 * OG_PATIENCE_NS;
    if (getenv(OG_HOSTS_VARIABLE) != NULL)
        changed.resolve = resolve;
    return og_run_plainly(&changed);
}
