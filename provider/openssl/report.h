/* OSSL_PROVIDER_get_params: what the provider is, whether it is in use, and where work ran. */
#ifndef OG_OPENSSL_REPORT_H
#define OG_OPENSSL_REPORT_H

#include <openssl/core_dispatch.h>

OSSL_FUNC_provider_gettable_params_fn og_report_list;
OSSL_FUNC_provider_get_params_fn og_report_read;

#endif
