#include "nginx/setting.h"

#include <openssl/provider.h>

#include "nginx/hold.h"

void *og_setting_create(ngx_conf_t *cf)
{
    ngx_flag_t *setting = ngx_palloc(cf->pool, sizeof(*setting));

    if (setting != NULL)
        *setting = NGX_CONF_UNSET;
    return setting;
}

char *og_setting_merge(ngx_conf_t *cf, void *parent, void *child)
{
    (void)cf;
    ngx_conf_merge_value(*(ngx_flag_t *)child, *(ngx_flag_t *)parent, 0);
    return NGX_CONF_OK;
}

/* Once for each reading of the configuration. `nginx -s` often runs without OPENSSL_CONF. */
static void warn_without_provider(const ngx_conf_t *cf)
{
    static const ngx_cycle_t *warned;

    if (warned == cf->cycle || ngx_process == NGX_PROCESS_SIGNALLER ||
        OSSL_PROVIDER_available(NULL, "gpu"))
        return;
    warned = cf->cycle;
    ngx_log_error(NGX_LOG_WARN, cf->log, 0,
                  "\"ssl_gpu_async\" is on, but OpenSSL has not loaded the gpu provider: "
                  "check OPENSSL_CONF in the environment that starts nginx");
}

ngx_int_t og_setting_apply(ngx_conf_t *cf, const ngx_flag_t *setting, const ngx_ssl_t *ssl)
{
    if (ssl->ctx == NULL)
        return NGX_OK;
    if (*setting)
        warn_without_provider(cf);
    return og_hold_watch(cf, ssl->ctx, *setting);
}
