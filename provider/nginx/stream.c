#include "nginx/setting.h"

#include <ngx_stream.h>

#if nginx_version < 1025005
typedef ngx_stream_ssl_conf_t ngx_stream_ssl_srv_conf_t;
#endif

/* By name: stream is often a module too, and a symbol of it would force everyone to load it. */
static const ngx_module_t *find_module(const ngx_cycle_t *cycle, const char *name)
{
    for (ngx_module_t **each = cycle->modules; *each != NULL; each++)
        if (strcmp((*each)->name, name) == 0)
            return *each;
    return NULL;
}

static ngx_int_t apply_settings(ngx_conf_t *cf)
{
    const ngx_module_t *core = find_module(cf->cycle, "ngx_stream_core_module");
    const ngx_module_t *ssl = find_module(cf->cycle, "ngx_stream_ssl_module");

    if (core == NULL || ssl == NULL)
        return NGX_OK;

    ngx_stream_core_main_conf_t *stream = ngx_stream_conf_get_module_main_conf(cf, (*core));
    ngx_stream_core_srv_conf_t **servers = stream->servers.elts;
    for (ngx_uint_t i = 0; i < stream->servers.nelts; i++) {
        void **modules = servers[i]->ctx->srv_conf;
        ngx_stream_ssl_srv_conf_t *tls = modules[ssl->ctx_index];

        if (og_setting_apply(cf, modules[og_stream_module.ctx_index], &tls->ssl) != NGX_OK)
            return NGX_ERROR;
    }
    return NGX_OK;
}

static ngx_command_t commands[] = {
    OG_SETTING_COMMAND(NGX_STREAM_MAIN_CONF | NGX_STREAM_SRV_CONF, NGX_STREAM_SRV_CONF_OFFSET),
    ngx_null_command,
};

static ngx_stream_module_t hooks = {
    .postconfiguration = apply_settings,
    .create_srv_conf = og_setting_create,
    .merge_srv_conf = og_setting_merge,
};

ngx_module_t og_stream_module = {NGX_MODULE_V1, .ctx = &hooks, .commands = commands,
                                 .type = NGX_STREAM_MODULE};
