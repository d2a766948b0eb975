/* What `ssl_gpu_async` has in common under http and under stream. */
#ifndef OG_NGINX_SETTING_H
#define OG_NGINX_SETTING_H

#include <ngx_config.h>
#include <ngx_core.h>

extern ngx_module_t og_http_module, og_stream_module;

/* A server's configuration is one ngx_flag_t. */
#define OG_SETTING_COMMAND(contexts, offset)                                                       \
    {                                                                                              \
        ngx_string("ssl_gpu_async"), (contexts) | NGX_CONF_FLAG, ngx_conf_set_flag_slot, offset,   \
            0, NULL                                                                                \
    }

void *og_setting_create(ngx_conf_t *cf);
char *og_setting_merge(ngx_conf_t *cf, void *parent, void *child);

/* Puts one server's setting into effect, once its SSL context is made. */
ngx_int_t og_setting_apply(ngx_conf_t *cf, const ngx_flag_t *setting, const ngx_ssl_t *ssl);

#endif
