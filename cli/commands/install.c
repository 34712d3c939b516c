/* `ortet install`. pip runs in a sandbox, over an overlay of the target, so no package's code runs
 * on the host, and the target changes only once all has succeeded. */
#include "cli.h"

#include <errno.h>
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

static struct {
    const char *target, *index;
    bool no_index, has_requirement;
    ortet_value extra_indexes;
    ortet_value words; /* pip's */
} given;

static void add_overlay(const char *host, const char *guest) {
    setup_mount((ortet_mount){.host_path = host, .guest_path = guest, .mode = ORTET_MOUNT_OVERLAY});
}

/* Gives pip one of the user's folders, or a file with its folder. */
static void add_path(const char *name, const char *path) {
    struct stat info;
    if (stat(path, &info) != 0)
        quit(EXIT_USAGE, "%s: %s", path, strerror(errno));
    const char *file = S_ISDIR(info.st_mode) ? "" : file_name(path);
    const char *guest = format_new("/given/%zu", setup.options.mount_count);
    add_overlay(*file ? format_new("%.*s.", (int)(file - path), path) : path, guest);
    list_add(&given.words,
             ortet_string(format_new("%s%s%s/%s", name ? name : "", name ? "=" : "", guest, file)));
}

static void take_file(const option_row *row, char *value) {
    given.has_requirement |= strcmp(row->name, "--requirement") == 0;
    add_path(row->name, value);
}

static void take_switch(const option_row *row, char *value) {
    (void)value;
    list_add(&given.words, ortet_string(row->name));
}

/* As for pip, a bare name is a project's even if a folder has it too. */
static void take_requirement(const option_row *row, char *value) {
    given.has_requirement = true;
    const char *end = strrchr(value, '.');
    bool is_archive = end && (!strcmp(end, ".whl") || !strcmp(end, ".gz") || !strcmp(end, ".zip"));
    if ((is_archive || *value == '.' || strchr(value, '/')) && !strstr(value, "://"))
        add_path(NULL, value);
    else
        take_item(row, value);
}

static void parse_command_line(int argc, char **argv) {
    const option_row rows[] = {
        OPTION("--target", 't', take_path, &given.target),
        OPTION("--requirement", 'r', take_file, NULL),
        OPTION("--constraint", 'c', take_file, NULL),
        OPTION("--find-links", 'f', take_file, NULL),
        OPTION("--index-url", 'i', take_text, &given.index),
        OPTION("--extra-index-url", 0, take_item, &given.extra_indexes),
        OPTION("--timeout", 0, take_duration, &setup.limits.timeout),
        FLAG("--no-index", 0, &given.no_index),
        {"--upgrade", 'U', no_argument, take_switch, NULL},
        {"--no-deps", 0, no_argument, take_switch, NULL},
        {"--pre", 0, no_argument, take_switch, NULL},
        {"--quiet", 'q', no_argument, take_switch, NULL},
        HELP(help),
        WORDS(take_requirement, &given.words),
    };
    take_options(argc, argv, rows);
    if (!given.target || !given.has_requirement)
        quit(EXIT_USAGE, "give --target DIR and what to install; see `ortet install --help`");
    if (given.no_index)
        return;
    ortet_value *indexes = &setup.registries[0];
    list_add(indexes, given.index ? ortet_string(given.index) : value_of_bool(true));
    for (size_t i = 0; i < given.extra_indexes.length; i++)
        list_add(indexes, given.extra_indexes.as.items[i]);
}

/* A library that cannot work is better refused now than by the first program that is given it. */
static ortet_status try_loading(ortet_runtime *runtime) {
    ortet_sandbox *box;
    ortet_options options = {.size = sizeof options, .packages = &given.target, .package_count = 1};
    return ortet_sandbox_new(&box, runtime, &options, &last_error);
}

static int run_pip(ortet_runtime *runtime) {
    ortet_sandbox *box;
    ortet_result *result = NULL;
    const ortet_request request = {.size = sizeof request,
                                   .code = ortet_text(RUN_PIP),
                                   .args = &given.words,
                                   .stream_output = true,
                                   .flags = ORTET_STREAM_ALL};
    ortet_status status = ortet_sandbox_new(&box, runtime, &setup.options, &last_error);
    if (!status)
        status = drive(&result, box, &request);
    if (!status && result->ok)
        status = ortet_files_apply_with(ortet_sandbox_files(box), SITE_PACKAGES, ORTET_WITH_IGNORED,
                                        &last_error);
    if (!status && result->ok)
        status = try_loading(runtime);
    return status ? told(status) : status_of_run(result, false);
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

int command_install(int argc, char **argv) {
    setup.limits.timeout = 15 * 60;
    setup.limits.memory = setup.limits.disk = (uint64_t)2 << 30;
    parse_command_line(argc, argv);
    setup_grant();
    ortet_runtime *runtime = new_runtime(NULL);
    bool is_new = make_parents(given.target) && mkdir(given.target, 0777) == 0;
    if (!is_new && errno != EEXIST)
        quit(EXIT_USAGE, "cannot make %s: %s", given.target, strerror(errno));
    add_overlay(given.target, SITE_PACKAGES);
    int status = run_pip(runtime);
    if (status && is_new)
        rmdir(given.target);
    return status;
}
