/* `ortet guests`. */
#include "cli.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char help[] =
    "Usage: ortet guests\n"
    "       ortet guests build NAME...\n"
    "       ortet guests prepare [--in-place] FOLDER...\n"
    "\n"
    "With no argument, lists the languages and compilers that can run.\n"
    "\n"
    "build    Builds packs from their pinned sources, into ortet/guests in $XDG_DATA_HOME or\n"
    "         ~/.local/share. It needs cc, make and Python 3.10 or later ($ORTET_PYTHON, else\n"
    "         python3), and takes minutes. With no NAME, it names the packs.\n"
    "prepare  Compiles the guest in each FOLDER, so that its first run does not wait. For\n"
    "         packagers, --in-place also stores the code and the golden image in the folder.\n"
    "\n"
    "$ORTET_GUESTS lists further folders of guests, as $PATH does.\n"
    "\n"
    "Examples:\n"
    "  ortet guests build science\n"
    "  ORTET_GUESTS=~/my-guest ortet guests\n";

/* The languages, and then the compilers. */
static const ortet_guest_info *any_guest(const ortet_runtime *runtime, size_t index) {
    size_t languages = 0;
    while (ortet_runtime_guest(runtime, languages))
        languages++;
    return index < languages ? ortet_runtime_guest(runtime, index)
                             : ortet_compiler_guest(runtime, index - languages);
}

static int list(void) {
    ortet_runtime *runtime;
    ortet_error err;
    if (ortet_runtime_new(&runtime, NULL, &err) != ORTET_OK)
        return fail(EXIT_FAULT, "%s", err.message);
    const ortet_guest_info *guest;
    for (size_t i = 0; (guest = any_guest(runtime, i)); i++) {
        output_format("%-10s %s\n%10s pack %s, in %s\n", guest->name, guest->description, "",
                      guest->pack, guest->folder);
        for (size_t j = 0; j < guest->library_count; j++)
            output_format("%s%s%s", j ? ", " : "           with ", guest->libraries[j],
                          j + 1 == guest->library_count ? "\n" : "");
    }
    if (!ortet_runtime_guest(runtime, 0))
        notice("no guest is installed; `ortet guests build python js` builds two");
    ortet_runtime_free(runtime);
    return 0;
}

static const char *language_in(const ortet_runtime *runtime, const char *folder) {
    char wanted[PATH_MAX], found[PATH_MAX];
    const ortet_guest_info *guest;
    for (size_t i = 0; (guest = any_guest(runtime, i)); i++) {
        if (realpath(folder, wanted) && realpath(guest->folder, found) && !strcmp(wanted, found))
            return guest->name;
    }
    return NULL;
}

static int prepare(const char *folder, bool in_place) {
    char *manifest = format_new("%s/guest.json", folder);
    bool found = access(manifest, F_OK) == 0;
    free(manifest);
    if (!found)
        return fail(EXIT_USAGE, "%s holds no guest.json", folder);

    ortet_runtime_options options = {
        .size = sizeof options, .guests = &folder, .guest_count = 1, .pool = ORTET_POOL_NONE};
    ortet_runtime *runtime;
    ortet_error err;
    if (ortet_runtime_new(&runtime, &options, &err) != ORTET_OK)
        return fail_with(&err);
    const char *language = language_in(runtime, folder);
    int status = 0;
    if (language) {
        notice("preparing %s", folder);
        if (ortet_runtime_prepare(runtime, language, in_place ? folder : NULL, &err) != ORTET_OK)
            status = fail_with(&err);
    } else {
        status = fail(EXIT_FAULT, "the guest in %s is hidden by another of its name", folder);
    }
    ortet_runtime_free(runtime);
    return status;
}

static int prepare_all(int count, char **words) {
    bool in_place = count > 0 && strcmp(words[0], "--in-place") == 0;
    int status = count > in_place ? 0 : fail(EXIT_USAGE, "`ortet guests prepare` needs a FOLDER");
    for (int i = in_place; status == 0 && i < count; i++)
        status = prepare(words[i], in_place);
    return status;
}

/* Installed beside the library, wherever this program is. */
static char *find_builder(void) {
    Dl_info library;
    if (!dladdr(ortet_version(), &library))
        return NULL;
    const char *slash = strrchr(library.dli_fname, '/');
    int length = slash ? (int)(slash - library.dli_fname) + 1 : 0;
    char *guess = format_new("%.*s../share/ortet/builder/build.py", length, library.dli_fname);
    char *builder = realpath(guess, NULL);
    free(guess);
    return builder;
}

static char *user_guests_folder(void) {
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data && data[0] == '/')
        return format_new("%s/ortet/guests", data);
    return home && *home ? format_new("%s/.local/share/ortet/guests", home) : NULL;
}

/* Runs the builder with a command and its arguments, and waits for it. */
static int run_builder(const char *const *command, size_t length, char **names, size_t count) {
    char *builder = find_builder();
    if (!builder)
        return fail(EXIT_FAULT, "share/ortet/builder is missing from this installation");
    const char *python = getenv("ORTET_PYTHON");
    const char **words = resize(NULL, (length + count + 3) * sizeof *words);
    words[0] = python && *python ? python : "python3";
    words[1] = builder;
    memcpy(words + 2, command, length * sizeof *words);
    memcpy(words + 2 + length, names, count * sizeof *words);
    words[2 + length + count] = NULL;

    pid_t child;
    int ending = 0, status = 0;
    int error = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
    if (error)
        status = fail(EXIT_FAULT, "cannot start %s: %s; set ORTET_PYTHON to Python 3.10 or later",
                      words[0], strerror(error));
    else if (waitpid(child, &ending, 0) < 0 || ending != 0)
        status = EXIT_FAULT; /* The builder has said why. */
    free(words);
    free(builder);
    return status;
}

static bool pack_exists(const char *name) {
    char *builder = find_builder();
    if (!builder)
        return true; /* run_builder reports it */
    char *recipe = format_new("%s/%s/recipe.py", dirname(builder), name);
    bool exists = !strchr(name, '/') && access(recipe, F_OK) == 0;
    free(recipe);
    free(builder);
    return exists;
}

static int name_the_packs(char **names) {
    int status = run_builder((const char *[]){"list"}, 1, names, 0);
    return status ? status : EXIT_USAGE;
}

static int build(int count, char **names) {
    if (count == 0) {
        notice("`ortet guests build` needs a NAME; the packs are:");
        return name_the_packs(names);
    }
    for (int i = 0; i < count; i++) {
        if (!pack_exists(names[i])) {
            notice("there is no pack '%s'; the packs are:", names[i]);
            return name_the_packs(names);
        }
    }
    char *out = user_guests_folder();
    if (!out)
        return fail(EXIT_FAULT, "neither XDG_DATA_HOME nor HOME is set");
    int status = run_builder((const char *[]){"build", "--out", out}, 3, names, (size_t)count);
    for (int i = 0; status == 0 && i < count; i++) {
        char *folder = format_new("%s/%s", out, names[i]);
        status = prepare(folder, false);
        free(folder);
    }
    free(out);
    return status;
}

int command_guests(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (is_help(argv[i])) {
            fputs(help, stdout);
            return 0;
        }
    }
    if (argc == 1)
        return list();
    if (strcmp(argv[1], "build") == 0)
        return build(argc - 2, argv + 2);
    if (strcmp(argv[1], "prepare") == 0)
        return prepare_all(argc - 2, argv + 2);
    return fail(EXIT_USAGE, "unknown argument '%s'; see `ortet guests --help`", argv[1]);
}
