/* A WASI command that does what its arguments say, in turn. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

static void copy(FILE *from) {
    char piece[4096];
    while (from && !feof(from) && !ferror(from))
        fwrite(piece, 1, fread(piece, 1, sizeof piece, from), stdout);
    if (!from)
        printf("%s\n", strerror(errno));
}

static void list(const char *path) {
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            puts(entry->d_name);
    if (folder)
        closedir(folder);
}

static void use_file(const char *verb, const char *path) {
    FILE *file = fopen(path, strcmp(verb, "cat") ? "w" : "r");
    if (!file || !strcmp(verb, "cat"))
        copy(file);
    else
        fputs("written", file);
    if (file)
        fclose(file);
}

static void hoard(void) {
    static void *volatile kept;
    while ((kept = malloc(1 << 20))) {
    }
    abort();
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *verb = argv[i];
        fflush(stdout);
        if (!strcmp(verb, "echo"))
            for (int word = 0; word < argc; word++, i = argc)
                printf("[%s]", argv[word]);
        else if (!strcmp(verb, "env"))
            for (char **each = environ; *each; each++)
                puts(*each);
        else if (!strcmp(verb, "stdin"))
            copy(stdin);
        else if (!strcmp(verb, "cat") || !strcmp(verb, "write"))
            use_file(verb, argv[++i]);
        else if (!strcmp(verb, "ls"))
            list(argv[++i]);
        else if (!strcmp(verb, "say"))
            fprintf(stderr, "%s\n", argv[++i]);
        else if (!strcmp(verb, "random"))
            printf("%u\n", arc4random());
        else if (!strcmp(verb, "sleep"))
            usleep((useconds_t)strtoul(argv[++i], NULL, 10) * 1000);
        else if (!strcmp(verb, "exit"))
            exit((int)strtol(argv[++i], NULL, 10));
        else if (!strcmp(verb, "hoard"))
            hoard();
        else if (!strcmp(verb, "abort"))
            abort();
        else
            for (volatile int spin = 1; spin;) {
            }
    }
    return 0;
}
