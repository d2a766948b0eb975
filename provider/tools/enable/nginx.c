/* nginx gets the module and its setting through the folders that Debian's nginx.conf includes. */
#include <string.h>

#include "tools/check/scratch.h"
#include "tools/enable/plan.h"
#include "tools/run/configuration.h"

#define MODULE "ngx_ssl_gpu_module.so"
#define MAIN_FILE "90-ossl-gpu.conf"
#define HTTP_FILE "ossl-gpu.conf"

bool og_is_nginx_file(const char *unit, const char *path)
{
    return (og_equal(unit, "nginx.service") || og_starts_with(unit, "nginx@")) && path[0] == '/' &&
           (og_ends_with(path, "/modules-enabled/" MAIN_FILE) ||
            og_ends_with(path, "/conf.d/" HTTP_FILE));
}

static const char *find_configuration(const struct og_unit *unit)
{
    struct og_list command = og_unit_command(unit);

    for (size_t i = 1; i + 1 < command.count; i++)
        if (og_equal(command.each[i], "-c"))
            return og_resolve("/etc/nginx", command.each[i + 1]);
    return "/etc/nginx/nginx.conf";
}

/* The folder of this name from which the file includes every *.conf, or NULL. */
static const char *included_folder(const char *path, const char *name)
{
    struct og_list includes = og_values(og_tree_read(path), "include");

    for (size_t i = 0; i < includes.count; i++) {
        const char *pattern = og_resolve(og_folder_of(path), includes.each[i]);
        if (og_equal(basename(og_folder_of(pattern)), name) &&
            (og_equal(basename(pattern), "*.conf") || og_equal(basename(pattern), "*")))
            return og_folder_of(pattern);
    }
    return NULL;
}

static const char *with_others_files(const char *text, const char *folder, const char *own)
{
    struct og_list files = folder != NULL ? og_tree_list(folder, "*.conf") : (struct og_list){0};

    for (size_t i = 0; i < files.count; i++) {
        const char *more = og_tree_read(files.each[i]);
        if (more != NULL && !og_equal(basename(files.each[i]), own))
            text = og_format("%s\n%s", text, more);
    }
    return text;
}

static bool loads_module(const char *text)
{
    struct og_list modules = og_values(text, "load_module");

    for (size_t i = 0; i < modules.count; i++)
        if (og_equal(basename(modules.each[i]), MODULE))
            return true;
    return false;
}

/* nginx refuses a second one in http itself, but takes one in a server beside it. */
static bool sets_async_in_http(const char *text, int depth, bool is_in_http)
{
    char *rest = og_format("%s", text);

    for (char *line; (line = strsep(&rest, "\n")) != NULL;) {
        line[strcspn(line, "#")] = '\0';
        if (depth == 0)
            is_in_http = og_values(line, "http").count > 0 || (is_in_http && strchr(line, '{'));
        if (depth == 1 && is_in_http && og_values(line, "ssl_gpu_async").count > 0)
            return true;
        for (; *line != '\0'; line++)
            depth += (*line == '{') - (*line == '}');
    }
    return false;
}

static const char *find_module(void)
{
    if (og_tree_has(OG_NGINX_MODULE_DIR "/" MODULE))
        return OG_NGINX_MODULE_DIR "/" MODULE;
    return og_own_module(MODULE, OG_NGINX_MODULE_DIR, "lib/nginx/modules");
}

static void plan_workers(struct og_plan *plan, const char *text)
{
    const char *const *account = (const char *const[]){NULL, NULL, NULL};
    char *rest = og_format("%s", text);

    for (const char *line; (line = strsep(&rest, "\n")) != NULL;) {
        struct og_list words = og_words(line);
        if (words.count >= 2 && og_equal(words.each[0], "user"))
            account = words.each;
    }
    og_plan_account(plan, account[1], account[2]);
    if (account[1] == NULL && og_unit_setting(&plan->unit, "User") == NULL)
        og_list_add(&plan->notes, "nginx.conf names no user, so the service does not admit the "
                                  "workers. Name one, and enable it again.");
}

void og_plan_nginx(struct og_plan *plan)
{
    const char *path = find_configuration(&plan->unit);
    const char *text = og_tree_read(path);

    if (text == NULL) {
        plan->problem = og_format("cannot read %s", path);
        return;
    }
    plan_workers(plan, text);
    plan->validation = og_words("nginx -t -q -c");
    og_list_add(&plan->validation, path);

    const char *main_folder = included_folder(path, "modules-enabled");
    const char *http_folder = included_folder(path, "conf.d");
    const char *module = find_module();
    const struct og_list variables = og_values(text, "env");
    const bool was_loaded = loads_module(with_others_files(text, main_folder, MAIN_FILE));
    const char *load =
        was_loaded || module == NULL ? "" : og_format("load_module \"%s\";\n", module);

    if (module != NULL && (og_has_controls(module) || strpbrk(module, "\"\\") != NULL))
        plan->problem = og_format("%s must be a plain path", module);
    if (main_folder != NULL)
        og_plan_file(plan, og_resolve(main_folder, MAIN_FILE),
                     og_format("%s# A binary upgrade keeps only the variables that are named.\n"
                               "env OPENSSL_CONF;\n",
                               load));
    else if (load[0] != '\0' || !og_list_has(&variables, "OPENSSL_CONF"))
        og_list_add(&plan->notes, og_format("Add at the top of %s, and enable it again:\n\n"
                                            "    env OPENSSL_CONF;\n    %.*s",
                                            path, (int)strcspn(load, "\n"), load));
    if (!was_loaded && module == NULL)
        og_list_add(&plan->notes, "Without the module, workers wait for each signature and gain "
                                  "little. Install libnginx-mod-ssl-gpu,\nand enable it again.");
    if (!was_loaded && (module == NULL || main_folder == NULL))
        return;

    if (og_values(text, "stream").count > 0)
        og_list_add(&plan->notes, "For TLS in nginx's stream block, that block needs:\n\n"
                                  "    ssl_gpu_async on;");
    if (sets_async_in_http(text, 0, false) ||
        sets_async_in_http(with_others_files("", http_folder, HTTP_FILE), 1, true))
        return;
    if (http_folder != NULL)
        og_plan_file(plan, og_resolve(http_folder, HTTP_FILE), "ssl_gpu_async on;\n");
    else
        og_list_add(&plan->notes,
                    og_format("Add to the http block of %s:\n\n    ssl_gpu_async on;", path));
}
