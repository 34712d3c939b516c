/* `ortet guests`. */
#include "cli.h"

#include <dlfcn.h>
#include <spawn.h>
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

static void list(void) {
    const ortet_runtime *runtime = new_runtime(NULL);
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
}

static void prepare(const char *folder, bool in_place) {
    if (access(format_new("%s/guest.json", folder), F_OK) != 0)
        quit(EXIT_USAGE, "%s holds no guest.json", folder);
    ortet_runtime_options options = {
        .size = sizeof options, .guests = &folder, .guest_count = 1, .pool = ORTET_POOL_NONE};
    ortet_runtime *runtime = new_runtime(&options);
    const ortet_guest_info *guest;
    for (size_t i = 0; (guest = any_guest(runtime, i)) && !is_same_path(folder, guest->folder);)
        i++;
    if (!guest)
        quit(EXIT_FAULT, "the guest in %s is hidden by another of its name", folder);
    notice("preparing %s", folder);
    must(ortet_runtime_prepare(runtime, guest->name, in_place ? folder : NULL, &last_error));
    ortet_runtime_free(runtime);
}

static void prepare_all(int count, char **words) {
    bool in_place = count > 0 && strcmp(words[0], "--in-place") == 0;
    if (count == in_place)
        quit(EXIT_USAGE, "`ortet guests prepare` needs a FOLDER");
    for (int i = in_place; i < count; i++)
        prepare(words[i], in_place);
}

/* Its folder is installed beside the library, wherever this program is. */
static const char *find_builder(void) {
    Dl_info library;
    const char *path = dladdr(ortet_version(), &library) ? library.dli_fname : "";
    int length = (int)(file_name(path) - path);
    const char *folder = realpath(format_new("%.*s../share/ortet/builder", length, path), NULL);
    if (!*path || !folder)
        quit(EXIT_FAULT, "share/ortet/builder is missing from this installation");
    return folder;
}

static const char *user_guests_folder(void) {
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");
    if (data && data[0] == '/')
        return format_new("%s/ortet/guests", data);
    if (!home || !*home)
        quit(EXIT_FAULT, "neither XDG_DATA_HOME nor HOME is set");
    return format_new("%s/.local/share/ortet/guests", home);
}

/* Runs the builder with a command and its arguments, and waits for it. */
static void run_builder(const char *const *command, size_t length, char **names, size_t count) {
    const char *python = getenv("ORTET_PYTHON");
    const char **words = resize(NULL, (length + count + 3) * sizeof *words);
    words[0] = python && *python ? python : "python3";
    words[1] = format_new("%s/build.py", find_builder());
    memcpy(words + 2, command, length * sizeof *words);
    memcpy(words + 2 + length, names, count * sizeof *words);
    words[2 + length + count] = NULL;

    pid_t child;
    int ending = 0;
    int error = posix_spawnp(&child, words[0], NULL, NULL, (char *const *)words, environ);
    if (error)
        quit(EXIT_FAULT, "cannot start %s: %s; set ORTET_PYTHON to Python 3.10 or later", words[0],
             strerror(error));
    if (waitpid(child, &ending, 0) < 0 || ending != 0)
        end_program(EXIT_FAULT); /* The builder has said why. */
}

static _Noreturn void name_the_packs(const char *problem, char **names) {
    notice("%s; the packs are:", problem);
    run_builder((const char *[]){"list"}, 1, names, 0);
    end_program(EXIT_USAGE);
}

static void build(int count, char **names) {
    if (count == 0)
        name_the_packs("`ortet guests build` needs a NAME", names);
    for (int i = 0; i < count; i++) {
        const char *recipe = format_new("%s/%s/recipe.py", find_builder(), names[i]);
        if (strchr(names[i], '/') || access(recipe, F_OK) != 0)
            name_the_packs(format_new("there is no pack '%s'", names[i]), names);
    }
    const char *out = user_guests_folder();
    run_builder((const char *[]){"build", "--out", out}, 3, names, (size_t)count);
    for (int i = 0; i < count; i++)
        prepare(format_new("%s/%s", out, names[i]), false);
}

int command_guests(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (is_help(argv[i])) {
            fputs(help, stdout);
            return 0;
        }
    }
    if (argc == 1)
        list();
    else if (strcmp(argv[1], "build") == 0)
        build(argc - 2, argv + 2);
    else if (strcmp(argv[1], "prepare") == 0)
        prepare_all(argc - 2, argv + 2);
    else
        quit(EXIT_USAGE, "unknown argument '%s'; see `ortet guests --help`", argv[1]);
    return 0;
}
