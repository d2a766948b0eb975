/* A private ossl-gpud for a test. A test that uses it depends on the target ossl-gpud. */
#ifndef OG_TESTS_SERVICE_H
#define OG_TESTS_SERVICE_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "protocol/socket.h"

struct og_test_service {
    pid_t pid; /* 0 when not running */
    char socket[OG_SOCKET_PATH_BYTES];
    const char *program; /* in the build folder; NULL for ossl-gpud */
};

/* Where the build left a program, such as "ossl-gpu". */
void og_test_program_path(const char *name, char path[PATH_MAX]);

/* An abstract name that no other test uses. */
void og_test_socket_name(char socket[OG_SOCKET_PATH_BYTES]);

/*
 * Starts one and waits until it is ready, on the backend of OSSL_GPU_TEST_BACKEND, or else CUDA
 * where that opens and OpenCL where not. `service` starts zeroed, or with a socket to use. False,
 * with nothing left running, if there is no device. A service that crashes or hangs instead ends
 * the test program with a failure. The service dies with the calling thread.
 */
bool og_test_service_start(struct og_test_service *service);
/* Runs ossl-gpud with these arguments, ended by NULL, and does not wait for it. */
pid_t og_test_service_spawn(const char *const *arguments);
/* The same for another program in the build folder. */
pid_t og_test_program_spawn(const char *name, const char *const *arguments);
/*
 * Sends SIGTERM, also to a stopped or dead one. True if it exited with status 0. One that hangs
 * ends the test program with a failure.
 */
bool og_test_service_stop(struct og_test_service *service);

/* The JSON text, valid until the thread's next call; NULL if no service answers. */
const char *og_test_status(const char *socket);
/* A number in the status, such as "rsa_private_ops" or a fallback's reason; -1 if there is none. */
int64_t og_test_counter(const char *socket, const char *name);
/* Whether the status comes to contain `text` within two minutes. */
bool og_test_await_status(const char *socket, const char *text);

#endif
