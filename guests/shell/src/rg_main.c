/* Walks the paths in the order of their names. */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <time.h>
#include <unistd.h>

#include "rg.h"

enum { FIRST_READ = 1 << 18 };

typedef struct dated_file {
    char *name;
    struct timespec time;
    bool was_named;
} dated_file;

/* A folder that is being walked. */
typedef struct level {
    const struct level *parent;
    folder_rules *rules;
    long long depth;
    ino_t inode; /* if links are followed */
} level;

static bool has_failed, sorts_by_time, has_files;
static span read_ahead; /* all of standard input */
static LIST(dated_file) dated;
static wire_writer shown, absolute; /* two forms of the walk's path */

void *with_room(void *items, size_t count, size_t size) {
    if (count & (count - 1))
        return items;
    return reallocarray(items, count ? 2 * count : 1, size) ?: (err(TROUBLE, NULL), NULL);
}

/* A regular file gives less than is asked for only at its end, which spares a call. */
static span read_file(int fd, bool is_regular) {
    static char *data;
    static size_t capacity;
    for (size_t length = 0;;) {
        if (length == capacity) {
            size_t more = capacity ? capacity + capacity / 2 : FIRST_READ;
            char *larger = realloc(data, more);
            if (!larger)
                return (span){0};
            data = larger;
            capacity = more;
        }
        ssize_t count = read(fd, data + length, capacity - length);
        if (count <= 0)
            return count ? (span){0} : (span){data, data + length};
        length += count;
        if (is_regular && length < capacity)
            return (span){data, data + length};
    }
}

span read_all(int fd) {
    return read_file(fd, false);
}

static void complain(const char *name) {
    has_failed = true;
    if (!with.no_messages)
        warnx("%s: %s (os error %d)", name, strerror(errno), errno);
}

static void search_file(const char *name, bool was_named) {
    bool is_input = was_named && strcmp(name, "-") == 0;
    if (with.mode == ALL_FILES) {
        totals.files_with_matches++;
        if (!with.is_quiet)
            print_name(name, "\n");
        return;
    }
    int fd = is_input ? STDIN_FILENO : open(name, O_RDONLY);
    span text = fd < 0                         ? (span){0}
                : is_input && read_ahead.start ? read_ahead
                                               : read_file(fd, !was_named);
    if (text.start)
        search_text(is_input ? "<stdin>" : name, text, was_named);
    else
        complain(name);
    if (fd > STDIN_FILENO)
        (void)close(fd);
    if (with.is_quiet && totals.files_with_matches && !with.has_stats)
        exit(0);
}

static void take_file(const char *name, bool was_named) {
    struct stat status = {0};
    has_files = true;
    if (sorts_by_time || with.most_bytes != LLONG_MAX)
        (void)stat(name, &status); /* opening it tells of a failure */
    if (status.st_size > with.most_bytes && !was_named)
        return;
    if (sorts_by_time)
        APPEND(dated, (dated_file){strdup(name), status.st_mtim, was_named});
    else
        search_file(name, was_named);
}

static int by_name(const void *one, const void *other) {
    const char *a = *(char *const *)one, *b = *(char *const *)other;
    return with.sorts_backwards ? strcmp(b, a) : strcmp(a, b);
}

static int by_time(const void *one, const void *other) {
    struct timespec a = ((const dated_file *)one)->time, b = ((const dated_file *)other)->time;
    long long later = a.tv_sec != b.tv_sec ? a.tv_sec - b.tv_sec : a.tv_nsec - b.tv_nsec;
    return ((later > 0) - (later < 0)) * (with.sorts_backwards ? -1 : 1);
}

/* The byte after each name's NUL is its type. */
static text_list list_folder(const char *path) {
    text_list names = {0};
    DIR *folder = opendir(path);
    for (const struct dirent *entry = NULL; folder && (errno = 0, entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        char *name = malloc(strlen(entry->d_name) + 2) ?: (err(TROUBLE, NULL), NULL);
        stpcpy(name, entry->d_name)[1] = (char)entry->d_type;
        APPEND(names, name);
    }
    if (errno)
        complain(path);
    if (folder)
        (void)closedir(folder);
    if (names.count)
        qsort(names.items, names.count, sizeof *names.items, by_name);
    return names;
}

static void walk(const level *parent, folder_rules *rules);

static void visit(const level *folder, int type) {
    struct stat status;
    if (type == DT_UNKNOWN || (type == DT_LNK && with.follows)) {
        if ((with.follows ? stat : lstat)(text_end(&shown), &status) < 0) {
            complain(text_end(&shown));
            return;
        }
        type = IFTODT(status.st_mode);
    }
    if ((type != DT_DIR && type != DT_REG) ||
        is_filtered(folder->rules, text_end(&absolute), type == DT_DIR))
        return;
    if (type == DT_DIR)
        walk(folder, folder->rules);
    else
        take_file(text_end(&shown), false);
}

static void walk(const level *parent, folder_rules *rules) {
    level self = {parent, .depth = parent ? parent->depth + 1 : 0};
    const char *path = shown.length ? text_end(&shown) : ".";
    struct stat status;
    self.inode = with.follows && stat(path, &status) == 0 ? status.st_ino : 0;
    for (const level *each = parent; each && self.inode; each = each->parent)
        if (each->inode == self.inode) {
            errno = ELOOP;
            complain(path);
            return;
        }
    if (self.depth >= with.most_depth)
        return;
    text_list names = list_folder(path);
    self.rules = enter_folder(rules, text_end(&absolute), &names);
    uint32_t shown_length = shown.length, absolute_length = absolute.length;
    for (size_t i = 0; i < names.count; i++) {
        text_add(&shown, shown.length && shown.data[shown.length - 1] != '/' ? "/" : "");
        text_add(&shown, names.items[i]);
        text_add(&absolute, "/");
        text_add(&absolute, names.items[i]);
        visit(&self, strchr(names.items[i], '\0')[1]);
        shown.length = shown_length;
        absolute.length = absolute_length;
        free(names.items[i]);
    }
    leave_folder(self.rules);
    free(names.items);
}

/* The root's is empty, so that a slash and a name can follow any. */
static char *absolute_path(const char *path) {
    char *real = realpath(path, NULL) ?: (err(TROUBLE, "%s", path), NULL);
    real[strcmp(real, "/") == 0 ? 0 : strlen(real)] = '\0';
    return real;
}

/* "" is the working directory, whose files are shown without "./". */
static void walk_from(const char *path) {
    char *real = absolute_path(*path ? path : ".");
    shown.length = absolute.length = 0;
    text_add(&shown, path);
    text_add(&absolute, real);
    walk(NULL, rules_above(real));
    free(real);
}

static bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A run's own input looks like a pipe. If it is empty, it stands for the terminal that a person
 * would have. */
static bool has_input(void) {
    enum { STREAMS_DEVICE = 66, RUN_INPUT_INODE = 4 }; /* as the kernel numbers them */
    struct stat status;
    if (with.mode == ALL_FILES || fstat(STDIN_FILENO, &status) < 0)
        return false;
    if (status.st_dev != STREAMS_DEVICE || status.st_ino != RUN_INPUT_INODE)
        return S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
    read_ahead = read_all(STDIN_FILENO);
    return !read_ahead.start || read_ahead.start < read_ahead.end;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    static char buffer[1 << 16];
    (void)setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    parse_options(argc, argv);
    double began = with.has_stats || with.mode == SHOW_JSON ? now() : 0;
    prepare_filters(absolute_path("."));
    compile_patterns();
    sorts_by_time = with.sort && strcmp(with.sort, "modified") == 0;
    if (!with.paths.count && has_input())
        APPEND(with.paths, "-");
    if (with.names == UNSAID)
        with.names = with.paths.count != 1 || is_folder(with.paths.items[0]);
    if (!with.paths.count)
        walk_from("");
    for (size_t i = 0; i < with.paths.count; i++)
        if (is_folder(with.paths.items[i]))
            walk_from(with.paths.items[i]);
        else if (with.mode == ALL_FILES && access(with.paths.items[i], F_OK) < 0)
            complain(with.paths.items[i]);
        else
            take_file(with.paths.items[i], true);
    if (dated.count)
        qsort(dated.items, dated.count, sizeof *dated.items, by_time);
    for (size_t i = 0; i < dated.count; i++)
        search_file(dated.items[i].name, dated.items[i].was_named);
    if (!has_files && !with.paths.count && with.mode != ALL_FILES)
        errx(TROUBLE, "No files were searched, which means ripgrep probably applied a filter you "
                      "didn't expect.");
    print_totals(began ? now() - began : 0);
    if (fflush(stdout) != 0 || ferror(stdout))
        err(TROUBLE, "cannot write");
    return has_failed ? TROUBLE : totals.files_with_matches ? 0 : NO_MATCH;
}
