/* The `ortet` that a wheel puts in the scripts folder. It becomes the program inside the package,
 * with no Python in front. One wheel serves every Python, so it tries each place that pip uses. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_MINOR = 10, LAST_MINOR = 40, EXIT_FAULT = 125 };

static const struct {
    const char *lib, *kind;
} sites[] = {{"lib", "site"}, {"lib", "dist"}, {"lib64", "site"}};

/* Returns only if the program cannot start there. */
static void try_folder(const char *scripts, const char *packages, char **argv) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/../%s/ortet/bin/ortet", scripts, packages) >= PATH_MAX)
        return;
    execv(path, argv);
    if (errno != ENOENT && errno != ENOTDIR)
        (void)fprintf(stderr, "ortet: cannot start %s: %s\n", path, strerror(errno));
}

int main(int argc, char **argv) {
    (void)argc;
    char scripts[PATH_MAX] = "";
    char *slash =
        readlink("/proc/self/exe", scripts, sizeof scripts - 1) > 0 ? strrchr(scripts, '/') : NULL;
    if (!slash) {
        (void)fputs("ortet: cannot read /proc/self/exe; use `python -m ortet`\n", stderr);
        return EXIT_FAULT;
    }
    *slash = '\0';
    try_folder(scripts, ".", argv); /* pip install --target */
    for (size_t i = 0; i < sizeof sites / sizeof *sites; i++) {
        for (int minor = FIRST_MINOR; minor <= LAST_MINOR; minor++) {
            char packages[64];
            (void)snprintf(packages, sizeof packages, "%s/python3.%d/%s-packages", sites[i].lib,
                           minor, sites[i].kind);
            try_folder(scripts, packages, argv);
        }
    }
    (void)fprintf(stderr, "ortet: found no package ortet near %s; use `python -m ortet`\n",
                  scripts);
    return EXIT_FAULT;
}
