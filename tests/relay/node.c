#include "tests/relay/node.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define ANY_PORT "127.0.0.1:0"

static void spawn(struct og_node *node, struct og_tls_files files, const char *role,
                  const char *first, const char *second)
{
    /* clang-format off */
    const char *const arguments[] = {
        "--socket", node->service.socket, "--wait", node->waiting != NULL ? node->waiting : "auto",
        "--tls-cert", files.certificate, "--tls-key", files.key, "--tls-ca", files.authority,
        role, first, second != NULL ? role : NULL, second, NULL,
    };
    /* clang-format on */

    if (node->service.socket[0] == '\0')
        og_test_socket_name(node->service.socket);
    node->service.pid = og_test_program_spawn("tests/bin/fake_gpud", arguments);
}

bool og_listen_address(const char *socket, char address[OG_IP_TEXT_BYTES])
{
    const char *status = og_test_status(socket);
    const char *field = status != NULL ? strstr(status, "\"listen\"") : NULL;

    return field != NULL && sscanf(field, "\"listen\": \"%50[^\"]", address) == 1;
}

bool og_node_start_upstream(struct og_node *node, struct og_tls_files files)
{
    spawn(node, files, "--listen", node->address[0] != '\0' ? node->address : ANY_PORT, NULL);
    return og_test_await_status(node->service.socket, "\"state\": \"ready\"") &&
           og_listen_address(node->service.socket, node->address);
}

void og_node_start_relay(struct og_node *node, struct og_tls_files files, const char *first,
                         const char *second)
{
    spawn(node, files, "--upstream", first, second);
}

void og_node_kill(struct og_node *node)
{
    if (node->service.pid > 0)
        kill(node->service.pid, SIGKILL);
    og_test_service_stop(&node->service);
}

int64_t og_node_counter(const struct og_node *node, const char *name)
{
    return og_test_counter(node->service.socket, name);
}

bool og_node_await(const struct og_node *node, const char *name, int64_t value)
{
    char text[96];

    snprintf(text, sizeof(text), "\"%s\": %" PRId64 ",", name, value);
    return og_test_await_status(node->service.socket, text);
}

void og_rig_listen(void)
{
    signal(SIGPIPE, SIG_IGN);
    og_rig.options.listen = ANY_PORT;
    og_rig.options.tls =
        og_certificate_issue("upstream", (struct og_certificate_order){.subject = "gpu"});
    og_rig.options.relay_silence_ns = 10 * OG_PATIENCE_NS;
}
