/* Walking a snapshot's files, and writing them to a folder of the user's. */
#include "cli.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Takes `path`. */
static int add(file_list *list, ortet_files *files, char *path) {
    if ((list->count & (list->count - 1)) == 0)
        list->items = resize(list->items, (2 * list->count + 1) * sizeof *list->items);
    listed_file *file = &list->items[list->count++];
    *file = (listed_file){.path = path};
    ortet_error err;
    ortet_buffer target;
    if (ortet_files_read_link(&target, files, path, &err) == ORTET_OK) {
        file->link = format_new("%s", target.data);
        ortet_buffer_free(&target);
        return 0;
    }
    /* A mount is no part of the snapshot, and is left out. */
    if (err.os_error == EINVAL && ortet_files_stat(&file->info, files, path, &err) == ORTET_OK)
        return 0;
    return err.os_error == ENODEV ? 0 : fail_with(&err);
}

static int add_entries(file_list *list, ortet_files *files, const char *folder) {
    ortet_value *names;
    ortet_error err;
    if (ortet_files_list(&names, files, folder, &err) != ORTET_OK)
        return err.os_error == ENODEV ? 0 : fail_with(&err);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    int status = 0;
    for (size_t i = 0; !status && i < names->length; i++)
        status = add(list, files, format_new("%s%s%s", folder, slash, names->as.items[i].as.data));
    ortet_value_free(names);
    return status;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->path, ((const listed_file *)b)->path);
}

int files_list(file_list *out, ortet_files *files, const char *folder) {
    folder = *folder ? folder : ".";
    size_t length = strlen(folder);
    *out = (file_list){.prefix = length + (folder[length - 1] != '/')};
    int status = add_entries(out, files, folder);
    for (size_t i = 0; !status && i < out->count; i++) {
        if (out->items[i].info.type == ORTET_FOLDER)
            status = add_entries(out, files, out->items[i].path);
    }
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, by_path);
    return status;
}

void files_free(file_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].path);
        free(list->items[i].link);
    }
    free(list->items);
}

static int make_empty_folder(const char *folder) {
    DIR *listing = mkdir(folder, 0777) == 0 || errno == EEXIST ? opendir(folder) : NULL;
    if (!listing)
        return fail(EXIT_USAGE, "cannot extract into %s: %s", folder, strerror(errno));
    size_t entries = 0;
    while (entries <= 2 && readdir(listing))
        entries++;
    closedir(listing);
    return entries > 2 ? fail(EXIT_USAGE, "cannot extract into %s, which is not empty", folder) : 0;
}

static int write_file(const listed_file *file, ortet_files *files, const char *to) {
    ortet_buffer contents;
    ortet_error err;
    if (ortet_files_read(&contents, files, file->path, &err) != ORTET_OK)
        return fail_with(&err);
    mode_t mode = file->info.mode & 0100 ? 0777 : 0666;
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, "wb");
    bool written = stream && fwrite(contents.data, 1, contents.length, stream) == contents.length;
    if (stream && fclose(stream) != 0)
        written = false;
    int status = written ? 0 : fail(EXIT_FAULT, "cannot write %s: %s", to, strerror(errno));
    ortet_buffer_free(&contents);
    return status;
}

/* The folder starts empty and gets no link, so nothing can be written outside it. */
int files_extract(const file_list *list, ortet_files *files, const char *folder, uint64_t stored) {
    /* Many names for one large file would fill the disk from a small snapshot. */
    uint64_t room = 4 * stored + ((uint64_t)256 << 20);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].info.length > room)
            return fail(EXIT_USAGE, "the files are far larger than the snapshot says, because of "
                                    "hard links or holes; use --tar");
        room -= list->items[i].info.length;
    }
    int status = make_empty_folder(folder);
    for (size_t i = 0; !status && i < list->count; i++) {
        const listed_file *file = &list->items[i];
        char *to = format_new("%s/%s", folder, file->path + list->prefix);
        if (file->link)
            notice("left out the link %s -> %s; --tar keeps links", file->path, file->link);
        else if (file->info.type == ORTET_REGULAR)
            status = write_file(file, files, to);
        else if (file->info.type == ORTET_FOLDER && mkdir(to, 0777) != 0)
            status = fail(EXIT_FAULT, "cannot make %s: %s", to, strerror(errno));
        free(to);
    }
    return status;
}
