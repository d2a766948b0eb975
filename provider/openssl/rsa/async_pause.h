/* Waiting for the device inside an OpenSSL async job. */
#ifndef OG_OPENSSL_RSA_ASYNC_PAUSE_H
#define OG_OPENSSL_RSA_ASYNC_PAUSE_H

#include "client/client.h"

/* For og_rsa_offload. NULL outside a job. Pass it only where no lock is held. */
const struct og_pauser *og_async_pauser(void);

#endif
