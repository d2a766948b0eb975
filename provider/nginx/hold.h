/*
 * Stops a server's handshake just before its RSA signature, has that step run as an async job, and
 * hands the handshake back to nginx.
 */
#ifndef OG_NGINX_HOLD_H
#define OG_NGINX_HOLD_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <stdbool.h>

/*
 * Watches the handshakes that begin under a server's context. Servers that leave the setting off
 * are watched too, because SNI may move a handshake to one that has it on.
 */
ngx_int_t og_hold_watch(ngx_conf_t *cf, SSL_CTX *context, bool enabled);

#endif
