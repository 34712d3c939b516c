/* `ortet install`. pip runs in a sandbox, over an overlay of the target, so no package's code runs
 * on the host, and the target changes only once all has succeeded. */
#include "cli.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SITE_PACKAGES "/usr/local/lib/python3.13/site-packages"
#define RUN_PIP "import _ortetlib.installer; _ortetlib.installer.install_for_host()"

static const char help[] =
    "Usage: ortet install --target DIR [OPTION...] [REQUIREMENT...]\n"
    "\n"
    "Installs Python packages into a folder, for `--package DIR` or `packages=[DIR]`.\n"
    "What the Python guest already has is left out. pip runs in a sandbox, and so\n"
    "does the build of a package that has no wheel.\n"
    "\n"
    "Options:\n"
    "  -t, --target DIR    the folder; what it holds already counts as installed\n"
    "  -r, --requirement FILE, -c, --constraint FILE\n"
    "                      as for pip; the sandbox may read the file's folder\n"
    "  -i, --index-url URL the index (default: those of your pip's settings)\n"
    "      --extra-index-url URL  a further one\n"
    "  -f, --find-links DIR  also look in a folder of wheels\n"
    "      --no-index      use no index\n"
    "  -U, --upgrade       take the newest versions\n"
    "      --no-deps       leave out what the packages depend on\n"
    "      --pre           allow pre-releases\n"
    "  -q, --quiet         print only warnings and errors\n"
    "      --timeout TIME  for all of it (default 15m)\n"
    "\n"
    "Examples:\n"
    "  ortet install --target libs sympy 'pydantic>=2'\n"
    "  ortet install --target libs -r requirements.txt && ortet run app.py --package libs\n";

typedef struct settings {
    setup sandbox; /* each of its mounts owns its paths */
    const char *target, *index;
    bool help, no_index, has_requirement;
    ortet_value extra_indexes;
    ortet_value words, owned; /* pip's, and those of them that must be freed */
} settings;

static const char *add_overlay(settings *set, const char *host, char *guest) {
    set->sandbox.mounts[set->sandbox.mount_count++] =
        (ortet_mount){.size = sizeof(ortet_mount),
                      .host_path = format_new("%s", host),
                      .guest_path = guest,
                      .mode = ORTET_MOUNT_OVERLAY};
    return guest;
}

/* Gives pip one of the user's folders, or a file with its folder. */
static bool add_path(settings *set, const char *name, const char *path) {
    struct stat info;
    if (stat(path, &info) != 0) {
        notice("%s: %s", path, strerror(errno));
        return false;
    }
    char *folder = format_new("%s", path), *file = format_new("%s", path);
    bool is_folder = S_ISDIR(info.st_mode);
    const char *guest = add_overlay(set, is_folder ? folder : dirname(folder),
                                    format_new("/given/%u", (unsigned)set->sandbox.mount_count));
    char *word = format_new("%s%s%s/%s", name ? name : "", name ? "=" : "", guest,
                            is_folder ? "" : basename(file));
    free(folder);
    free(file);
    return take_item(&set->owned, name, word) && take_item(&set->words, name, word);
}

static bool take_file(void *to, const char *name, char *value) {
    settings *set = to;
    set->has_requirement |= strcmp(name, "--requirement") == 0;
    return add_path(set, name, value);
}

static bool take_switch(void *to, const char *name, char *value) {
    (void)value;
    return take_item(&((settings *)to)->words, name, (char *)name);
}

/* As for pip, a bare name is a project's even if a folder has it too. */
static bool take_requirement(void *to, const char *name, char *value) {
    settings *set = to;
    set->has_requirement = true;
    const char *end = strrchr(value, '.');
    bool is_archive = end && (!strcmp(end, ".whl") || !strcmp(end, ".gz") || !strcmp(end, ".zip"));
    bool is_path = (is_archive || *value == '.' || strchr(value, '/')) && !strstr(value, "://");
    return is_path ? add_path(set, NULL, value) : take_item(&set->words, name, value);
}

static bool parse_command_line(settings *set, int argc, char **argv) {
    const option_row rows[] = {
        OPTION("--target", 't', take_path, &set->target),
        OPTION("--requirement", 'r', take_file, set),
        OPTION("--constraint", 'c', take_file, set),
        OPTION("--find-links", 'f', take_file, set),
        OPTION("--index-url", 'i', take_text, &set->index),
        OPTION("--extra-index-url", 0, take_item, &set->extra_indexes),
        OPTION("--timeout", 0, take_duration, &set->sandbox.limits.timeout),
        FLAG("--no-index", 0, &set->no_index),
        FLAG("--help", 'h', &set->help),
        {"--upgrade", 'U', no_argument, take_switch, set},
        {"--no-deps", 0, no_argument, take_switch, set},
        {"--pre", 0, no_argument, take_switch, set},
        {"--quiet", 'q', no_argument, take_switch, set},
        WORDS(take_requirement, set),
    };
    if (!take_options(argc, argv, rows))
        return false;
    if (!set->help && !(set->target && set->has_requirement))
        notice("give --target DIR and what to install; see `ortet install --help`");
    return set->help || (set->target && set->has_requirement);
}

static ortet_status grant_indexes(ortet_grants **out, const settings *set, ortet_error *err) {
    ortet_value *urls = resize(NULL, (set->extra_indexes.length + 1) * sizeof *urls);
    urls[0] = set->index ? ortet_string(set->index) : value_of_bool(true);
    for (size_t i = 0; i < set->extra_indexes.length; i++)
        urls[i + 1] = set->extra_indexes.as.items[i];
    const ortet_value pair[] = {ortet_string("pypi"),
                                {ORTET_LIST, set->extra_indexes.length + 1, {.items = urls}}};
    const ortet_value registries = value_of_pairs(pair, COUNT_OF(pair));
    ortet_grants_options options = {.size = sizeof options,
                                    .registries = set->no_index ? NULL : &registries};
    ortet_status status = ortet_grants_new(out, &options, err);
    free(urls);
    return status;
}

/* A library that cannot work is better refused now than by the first program that is given it. */
static ortet_status try_loading(ortet_runtime *runtime, const char *target, ortet_error *err) {
    ortet_sandbox *box = NULL;
    ortet_options options = {.size = sizeof options, .packages = &target, .package_count = 1};
    ortet_status status = ortet_sandbox_new(&box, runtime, &options, err);
    ortet_sandbox_free(box);
    return status;
}

static int run_pip(const settings *set) {
    ortet_runtime *runtime = NULL;
    ortet_sandbox *box = NULL;
    ortet_result *result = NULL;
    ortet_error err;
    const ortet_request request = {.size = sizeof request,
                                   .code = ortet_text(RUN_PIP),
                                   .args = &set->words,
                                   .stream_output = true,
                                   .flags = ORTET_STREAM_ALL};
    granted reach;
    int status = setup_grant(&reach, &set->sandbox);
    if (!status && (grant_indexes(&reach.options.grants, set, &err) ||
                    ortet_runtime_new(&runtime, NULL, &err) ||
                    ortet_sandbox_new(&box, runtime, &reach.options, &err) ||
                    drive(&result, box, &request, &err) ||
                    (result->ok && (ortet_files_apply_with(ortet_sandbox_files(box), SITE_PACKAGES,
                                                           ORTET_WITH_IGNORED, &err) ||
                                    try_loading(runtime, set->target, &err)))))
        status = fail_with(&err);
    else if (!status)
        status = status_of_run(result, &set->sandbox, false);
    ortet_result_free(result);
    ortet_sandbox_free(box);
    ortet_runtime_free(runtime);
    granted_free(&reach);
    return status;
}

/* Leaves the cause in errno. */
static bool make_parents(const char *folder) {
    char *path = format_new("%s", folder);
    bool is_made = true;
    for (char *slash = path; is_made && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = 0;
        is_made = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
    }
    free(path);
    return is_made;
}

static int install(settings *set) {
    bool is_new = make_parents(set->target) && mkdir(set->target, 0777) == 0;
    if (!is_new && errno != EEXIST)
        return fail(EXIT_USAGE, "cannot make %s: %s", set->target, strerror(errno));
    add_overlay(set, set->target, format_new(SITE_PACKAGES));
    int status = run_pip(set);
    if (status && is_new)
        rmdir(set->target);
    return status;
}

int command_install(int argc, char **argv) {
    settings set = {.sandbox = setup_new(argc),
                    .extra_indexes.type = ORTET_LIST,
                    .words.type = ORTET_LIST,
                    .owned.type = ORTET_LIST};
    set.sandbox.limits.timeout = 15 * 60;
    set.sandbox.limits.memory = set.sandbox.limits.disk = (uint64_t)2 << 30;
    int status = 0;
    if (!parse_command_line(&set, argc, argv))
        status = EXIT_USAGE;
    else if (set.help)
        fputs(help, stdout);
    else
        status = install(&set);
    for (size_t i = 0; i < set.sandbox.mount_count; i++) {
        free((void *)set.sandbox.mounts[i].host_path);
        free((void *)set.sandbox.mounts[i].guest_path);
    }
    for (size_t i = 0; i < set.owned.length; i++)
        free((void *)set.owned.as.items[i].as.data);
    list_free(&set.extra_indexes);
    list_free(&set.words);
    list_free(&set.owned);
    setup_free(&set.sandbox);
    return status;
}
