#include "tools/run/summary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/names.h"
#include "tools/check/scratch.h"
#include "tools/check/verdict.h"

/* The program's workers write the log, and may be hostile. */
enum {
    MOST_LINE_BYTES = 4096,
    MOST_LOG_BYTES = 256 << 20,
    MOST_PROBLEM_BYTES = 300,
};

struct tally {
    uint64_t private_ops, public_ops, aes_bytes;
    uint64_t on_cpu[OG_CPU_REASONS];
    uint64_t cpu_ops;
    enum og_cpu_reason last_reason;
    bool has_reason, has_loaded, has_reached_device;
    const char *problem;
};

static const char *advice_for(enum og_cpu_reason reason)
{
    switch (reason) {
    case OG_CPU_OFFLOAD_OFF:
        return "offload is set to never; unset that";
    case OG_CPU_SMALL_LOAD:
    case OG_CPU_QUICKER:
    case OG_CPU_KEY_LOADING:
        return "the CPU is quicker for this load; give it more work at once, or set "
               "OSSL_GPU_OFFLOAD=always";
    case OG_CPU_NO_SERVICE:
        return "no service took this user in time; run \"ossl-gpu check\"";
    case OG_CPU_UNTRUSTED_SERVICE:
        return "if the service's user may see these keys, name it in OSSL_GPU_SERVICE_USER";
    case OG_CPU_NO_DEVICE:
        return "no GPU was found; run \"ossl-gpu check\"";
    case OG_CPU_SANDBOXED:
        return "if its sandbox allows sockets, set OSSL_GPU_OFFLOAD=auto";
    default:
        return og_fallback_fix(reason);
    }
}

/* The log escapes every quote in a text, so a match is always a field's name. */
static const char *value_of(const char *line, const char *name)
{
    const size_t length = strlen(name);

    for (const char *at = line; (at = strstr(at + 1, name)) != NULL;)
        if (at[-1] == '"' && og_starts_with(at + length, "\": "))
            return at + length + strlen("\": ");
    return "";
}

static bool has_text(const char *line, const char *name, const char *text)
{
    const char *value = value_of(line, name);

    return value[0] == '"' && og_starts_with(value + 1, text) && value[1 + strlen(text)] == '"';
}

static const char *text_of(const char *line, const char *name)
{
    const char *value = value_of(line, name);
    char *text = og_format("%.*s", MOST_PROBLEM_BYTES, value + (value[0] == '"'));

    text[strcspn(text, "\"")] = '\0';
    for (char *at; (at = strstr(text, "\\u0022")) != NULL;) {
        *at = '"';
        memmove(at + 1, at + strlen("\\u0022"), strlen(at + strlen("\\u0022")) + 1);
    }
    return text;
}

static uint64_t number_of(const char *line, const char *name)
{
    return strtoull(value_of(line, name), NULL, 10);
}

static void count_line(struct tally *tally, const char *line)
{
    tally->has_loaded |= has_text(line, "event", "loaded");
    tally->has_reached_device |= has_text(line, "event", "device");
    if (tally->problem == NULL && has_text(line, "event", "not_loaded"))
        tally->problem = text_of(line, "problem");
    tally->private_ops += number_of(line, "device_rsa_private_ops");
    tally->public_ops += number_of(line, "device_rsa_public_ops");
    tally->aes_bytes += number_of(line, "device_aes_bytes");
    tally->cpu_ops +=
        number_of(line, "cpu_rsa_private_ops") + number_of(line, "cpu_rsa_public_ops");
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        char counter[64];
        snprintf(counter, sizeof(counter), "cpu_%s", og_cpu_reason_name(reason));
        tally->on_cpu[reason] += number_of(line, counter);
        if (has_text(line, "reason", og_cpu_reason_name(reason))) {
            tally->last_reason = reason;
            tally->has_reason = true;
        }
    }
}

/* A light start precedes every other reason, and says least. */
static bool find_main_reason(const struct tally *tally, enum og_cpu_reason *found)
{
    uint64_t most = 0;

    *found = tally->has_reason ? tally->last_reason : OG_CPU_SMALL_LOAD;
    for (int reason = 0; reason < OG_CPU_REASONS; reason++)
        if (reason != OG_CPU_SMALL_LOAD && tally->on_cpu[reason] > most) {
            most = tally->on_cpu[reason];
            *found = reason;
        }
    return tally->has_reason || most + tally->on_cpu[OG_CPU_SMALL_LOAD] > 0;
}

static const char *describe(const struct tally *tally)
{
    enum og_cpu_reason reason;

    if (tally->private_ops + tally->public_ops + tally->aes_bytes > 0)
        return og_format("offloaded %" PRIu64 " private and %" PRIu64 " public RSA operations, and "
                         "%" PRIu64 " bytes of AES; %" PRIu64 " RSA operations stayed on the CPU",
                         tally->private_ops, tally->public_ops, tally->aes_bytes, tally->cpu_ops);
    if (tally->has_reached_device)
        return "work was offloaded, by a process that ended without its totals or still runs";
    if (find_main_reason(tally, &reason))
        return og_format("nothing was offloaded (%s): %s", og_cpu_reason_name(reason),
                         advice_for(reason));
    if (tally->problem != NULL)
        return og_format("nothing was offloaded: %s", tally->problem);
    if (tally->has_loaded)
        return "nothing was offloaded: no RSA or AES-256-CTR work reached the provider, which "
               "only OpenSSL's EVP and TLS calls do";
    return "nothing was offloaded: no process loaded the provider; the program must use the "
           "system's OpenSSL 3, and keep OPENSSL_CONF";
}

const char *og_summarise(FILE *log)
{
    struct tally tally = {0};
    char line[MOST_LINE_BYTES];
    const long start = ftell(log);

    while (fgets(line, sizeof(line), log) != NULL) {
        if (ftell(log) - start > MOST_LOG_BYTES)
            return og_format("%s (by the start of a very long log)", describe(&tally));
        if (line[0] == '{')
            count_line(&tally, line);
    }
    return describe(&tally);
}
