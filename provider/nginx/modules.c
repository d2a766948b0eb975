/* The two tables that load_module looks for. */
#include "nginx/setting.h"

#pragma GCC visibility push(default)
ngx_module_t *ngx_modules[] = {&og_http_module, &og_stream_module, NULL};
char *ngx_module_names[] = {"ngx_http_ssl_gpu_module", "ngx_stream_ssl_gpu_module", NULL};
#pragma GCC visibility pop
