#include "nginx/setting.h"

#include <ngx_http.h>

static ngx_int_t apply_settings(ngx_conf_t *cf)
{
    ngx_http_core_main_conf_t *http = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    ngx_http_core_srv_conf_t **servers = http->servers.elts;

    for (ngx_uint_t i = 0; i < http->servers.nelts; i++) {
        void **modules = servers[i]->ctx->srv_conf;
        ngx_http_ssl_srv_conf_t *tls = modules[ngx_http_ssl_module.ctx_index];

        if (og_setting_apply(cf, modules[og_http_module.ctx_index], &tls->ssl) != NGX_OK)
            return NGX_ERROR;
    }
    return NGX_OK;
}

static ngx_command_t commands[] = {
    OG_SETTING_COMMAND(NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF, NGX_HTTP_SRV_CONF_OFFSET),
    ngx_null_command,
};

static ngx_http_module_t hooks = {
    .postconfiguration = apply_settings,
    .create_srv_conf = og_setting_create,
    .merge_srv_conf = og_setting_merge,
};

ngx_module_t og_http_module = {NGX_MODULE_V1, .ctx = &hooks, .commands = commands,
                               .type = NGX_HTTP_MODULE};
