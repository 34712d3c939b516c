/* Walking a snapshot's files, and writing them to a folder of the user's. */
#include "cli.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add(file_list *list, ortet_files *files, char *path) {
    if ((list->count & (list->count - 1)) == 0)
        list->items = resize(list->items, (2 * list->count + 1) * sizeof *list->items);
    listed_file *file = &list->items[list->count++];
    ortet_buffer target;
    ortet_status status = ortet_files_read_link(&target, files, path, &last_error);
    *file = (listed_file){.path = path, .link = target.data};
    if (status && last_error.os_error == EINVAL)
        status = ortet_files_stat(&file->info, files, path, &last_error);
    /* A mount is no part of the snapshot, and is left out. */
    if (status && last_error.os_error != ENODEV)
        must(status);
}

/* In a listed name, each byte that is no UTF-8 stands as a lone surrogate. Paths take the bytes. */
static void restore_bytes(char *name) {
    char *to = name;
    for (const char *from = name; *from; from++) {
        bool is_stray = !strncmp(from, "\xed\xb2", 2) || !strncmp(from, "\xed\xb3", 2);
        *to++ = (char)(is_stray ? (from[1] & 3) << 6 | (from[2] & 0x3f) : *from);
        from += is_stray ? 2 : 0;
    }
    *to = '\0';
}

static void add_entries(file_list *list, ortet_files *files, const char *folder) {
    ortet_value *names;
    ortet_status status = ortet_files_list(&names, files, folder, &last_error);
    if (status && last_error.os_error == ENODEV)
        return;
    must(status);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (size_t i = 0; i < names->length; i++) {
        char *path = format_new("%s%s%s", folder, slash, names->as.items[i].as.data);
        restore_bytes(path + strlen(folder));
        add(list, files, path);
    }
    ortet_value_free(names);
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->path, ((const listed_file *)b)->path);
}

file_list files_list(ortet_files *files, const char *folder) {
    folder = *folder ? folder : ".";
    size_t length = strlen(folder);
    file_list list = {.prefix = length + (folder[length - 1] != '/')};
    add_entries(&list, files, folder);
    for (size_t i = 0; i < list.count; i++) {
        if (list.items[i].info.type == ORTET_FOLDER)
            add_entries(&list, files, list.items[i].path);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, by_path);
    return list;
}

static void make_empty_folder(const char *folder) {
    DIR *listing = mkdir(folder, 0777) == 0 || errno == EEXIST ? opendir(folder) : NULL;
    if (!listing)
        quit(EXIT_USAGE, "cannot extract into %s: %s", folder, strerror(errno));
    for (size_t entries = 1; readdir(listing); entries++) {
        if (entries > 2)
            quit(EXIT_USAGE, "cannot extract into %s, which is not empty", folder);
    }
    closedir(listing);
}

bool write_and_close(FILE *file, ortet_span data) {
    bool is_written = file && fwrite(data.data, 1, data.length, file) == data.length;
    return file && fclose(file) == 0 && is_written;
}

static void write_file(const listed_file *file, ortet_files *files, const char *to) {
    ortet_buffer contents;
    must(ortet_files_read(&contents, files, file->path, &last_error));
    mode_t mode = file->info.mode & 0100 ? 0777 : 0666;
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0 || !write_and_close(fdopen(fd, "wb"), span_of(contents)))
        quit(EXIT_FAULT, "cannot write %s: %s", to, strerror(errno));
    ortet_buffer_free(&contents);
}

/* The folder starts empty and gets no link, so nothing can be written outside it. */
void files_extract(const file_list *list, ortet_files *files, const char *folder, uint64_t stored) {
    /* Many names for one large file would fill the disk from a small snapshot. */
    uint64_t room = 4 * stored + ((uint64_t)256 << 20);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].info.length > room)
            quit(EXIT_USAGE, "the files are far larger than the snapshot says, because of hard "
                             "links or holes; use --tar");
        room -= list->items[i].info.length;
    }
    make_empty_folder(folder);
    for (size_t i = 0; i < list->count; i++) {
        const listed_file *file = &list->items[i];
        char *to = format_new("%s/%s", folder, file->path + list->prefix);
        if (file->link)
            notice("left out the link %s -> %s; --tar keeps links", file->path, file->link);
        else if (file->info.type == ORTET_REGULAR)
            write_file(file, files, to);
        else if (file->info.type == ORTET_FOLDER && mkdir(to, 0777) != 0)
            quit(EXIT_FAULT, "cannot make %s: %s", to, strerror(errno));
        free(to);
    }
}
