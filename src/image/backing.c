#include "image/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "image/system.h"

/* Reading a hole of a memory file would fill it, so zeros are never read from a layer. Nor is what
 * the golden file has, so that an unchanged page is the very same page in every backing. */
enum { PAGE_OF_ZEROS, PAGE_OF_GOLDEN, PAGE_OF_OWN };

static const uint8_t zero_page[PAGE];

static bool is_zero(const uint8_t *page) {
    return page == zero_page || !memcmp(page, zero_page, PAGE);
}

const uint8_t *ortet__backing_page(const image_backing *self, size_t number) {
    const extent *found = extent_of(&self->extents, number);
    const page_file *file = found ? found->file : NULL;
    if (file && file->kinds && file->kinds[number] != PAGE_OF_OWN)
        file = file->kinds[number] == PAGE_OF_GOLDEN ? file->golden : NULL;
    return file ? file->view + number * PAGE : zero_page;
}

/* ---- Files. */

static page_file *file_share(page_file *self) {
    if (self)
        ref_take(&self->refs);
    return self;
}

static void file_release(page_file *self) {
    while (self && ref_drop(&self->refs)) {
        page_file *golden = self->golden;
        if (self->repeats_golden)
            golden->copies--;
        (void)munmap((void *)self->view, self->length);
        close_if_open(self->fd);
        free(self->kinds);
        free(self);
        self = golden;
    }
}

/* Takes `fd`. With -1, the view is writable zeros. NULL, with errno set, on failure. */
static page_file *file_new(int fd, size_t length) {
    page_file *self = malloc(sizeof *self);
    void *view = MAP_FAILED;
    if (self && fd >= 0)
        view = mmap(NULL, length, PROT_READ, MAP_PRIVATE, fd, 0);
    else if (self)
        view = mmap(NULL, length, PROT_READ | PROT_WRITE, UNBACKED, -1, 0);
    if (view != MAP_FAILED) {
        *self = (page_file){.refs = 1, .fd = fd, .length = length, .view = view};
        return self;
    }
    int failure = self ? errno : ENOMEM;
    free(self);
    close_if_open(fd);
    errno = failure;
    return NULL;
}

/* Gathers pages that are neighbours in both memory and file into one write. */
typedef struct page_writer {
    page_file *file;
    int failure;
    const uint8_t *start;
    size_t first, count;
} page_writer;

static int flush_pages(page_writer *writer) {
    size_t length = writer->count * PAGE, offset = writer->first * PAGE;
    if (length && writer->file->fd < 0)
        memcpy((uint8_t *)writer->file->view + offset, writer->start, length);
    else if (length && !writer->failure)
        writer->failure = ortet__write_at(writer->file->fd, writer->start, length, offset);
    writer->count = 0;
    return writer->failure;
}

/* Zeros stay holes, and then the result is false. */
static bool write_page(page_writer *writer, size_t number, const uint8_t *bytes) {
    if (is_zero(bytes))
        return false;
    if (!writer->count || number != writer->first + writer->count ||
        bytes != writer->start + writer->count * PAGE) {
        (void)flush_pages(writer);
        writer->start = bytes;
        writer->first = number;
    }
    writer->count++;
    return true;
}

/* ---- Golden backings. */

/* Takes `file`, which may be NULL. */
static ortet_status golden_new(image_backing **out, page_file *file, ortet_error *err) {
    image_backing *self = *out = malloc(sizeof *self);
    if (!self) {
        file_release(file);
        return FAIL_NOMEM(err);
    }
    *self = (image_backing){.refs = 1, .golden = file};
    if (file) {
        self->length = file->length;
        self->view = file->view;
        self->extents = (extent_list){1, {{file->length / PAGE, file_share(file)}}};
    }
    return ORTET_OK;
}

static ortet_status cannot_map(ortet_error *err) {
    return errno == ENOMEM ? FAIL_NOMEM(err) : FAIL_OS(err, errno, "cannot map a memory image");
}

ortet_status ortet__backing_blank(image_backing **out, ortet_error *err) {
    return golden_new(out, NULL, err);
}

ortet_status ortet__backing_of_file(image_backing **out, int fd, size_t size, ortet_error *err) {
    *out = NULL;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return FAIL_OS(err, errno, "cannot keep a memory image open");
    page_file *file = file_new(copy, size);
    return file ? golden_new(out, file, err) : cannot_map(err);
}

ortet_status ortet__backing_of_memory(image_backing **out, ortet_span memory, const bool *used,
                                      ortet_error *err) {
    *out = NULL;
    int fd = -1, failure = ortet__memory_file(&fd, memory.length);
    /* A limit on the size of files is not meant for these, so we go on without one. */
    if (failure && failure != EFBIG)
        return FAIL_OS(err, failure, "cannot store a memory image");
    page_writer writer = {.file = file_new(fd, memory.length)};
    if (!writer.file)
        return cannot_map(err);
    for (size_t number = 0; number < memory.length / PAGE; number++)
        if (!used || used[number])
            (void)write_page(&writer, number, (const uint8_t *)memory.data + number * PAGE);
    if (flush_pages(&writer)) {
        file_release(writer.file);
        return FAIL_OS(err, writer.failure, "cannot store a memory image");
    }
    if (fd >= 0)
        ortet__memory_file_seal(fd);
    return golden_new(out, writer.file, err);
}

/* ---- Layers. */

/* Each file holds a descriptor. An image can do without a layer, so layers leave the host the upper
 * half of its allowance; a new descriptor is the lowest free one, which shows how many are in use.
 */
static bool descriptors_are_scarce(int newest) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)newest > limit.rlim_cur / 2;
}

image_backing *ortet__backing_layer(const image_backing *under, const extent_list *extents) {
    size_t pages = extents->at[extents->count - 1].end;
    int fd = -1;
    page_file *file = ortet__memory_file(&fd, pages * PAGE) ? NULL : file_new(fd, pages * PAGE);
    if (file)
        file->kinds = calloc(pages, 1);
    image_backing *self =
        file && file->kinds && !descriptors_are_scarce(fd) ? malloc(sizeof *self) : NULL;
    if (!self) {
        file_release(file);
        return NULL;
    }
    *self = (image_backing){.refs = 1,
                            .length = pages * PAGE,
                            .golden = file_share(under->golden),
                            .newest = file,
                            .extents = *extents};
    for (size_t i = 0, start = 0; i < extents->count; start = extents->at[i++].end) {
        extent *each = &self->extents.at[i];
        file->pages += each->file ? 0 : each->end - start;
        each->file = file_share(each->file ? each->file : file);
    }
    file->golden = file_share(under->golden);
    file->repeats_golden = file->golden && extents->count == 1;
    if (file->repeats_golden)
        file->golden->copies++;
    return self;
}

int ortet__backing_fill(image_backing *self, const image_backing *under, size_t first, size_t count,
                        const uint8_t *const *changed) {
    page_writer writer = {.file = self->newest};
    for (size_t number = first; number < first + count && !writer.failure; number++) {
        if (!backing_has_in_newest(self, number))
            continue;
        const uint8_t *bytes = changed[number - first];
        bytes = bytes ? bytes : ortet__backing_page(under, number);
        bool is_golden = number < backing_golden_length(self) / PAGE &&
                         bytes == self->golden->view + number * PAGE;
        bool is_written = write_page(&writer, number, bytes);
        if (is_golden || is_written)
            writer.file->kinds[number] = is_golden ? PAGE_OF_GOLDEN : PAGE_OF_OWN;
    }
    return flush_pages(&writer);
}

void ortet__backing_seal(image_backing *self) {
    ortet__memory_file_seal(self->newest->fd);
}

/* ---- Any backing. */

image_backing *ortet__backing_prefix(image_backing *whole, size_t length) {
    if (whole->length <= length) {
        ref_take(&whole->refs);
        return whole;
    }
    image_backing *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (image_backing){.refs = 1,
                            .length = length,
                            .golden = file_share(whole->golden),
                            .newest = file_share(whole->newest)};
    for (size_t end = 0, pages = length / PAGE; end < pages; self->extents.count++) {
        const extent *each = &whole->extents.at[self->extents.count];
        end = each->end < pages ? each->end : pages;
        self->extents.at[self->extents.count] = (extent){end, file_share(each->file)};
    }
    return self;
}

void ortet__backing_release(image_backing *self) {
    if (!self || !ref_drop(&self->refs))
        return;
    for (size_t i = 0; i < self->extents.count; i++)
        file_release(self->extents.at[i].file);
    file_release(self->newest);
    file_release(self->golden);
    free(self);
}

int ortet__backing_map(const image_backing *self, uint8_t *memory) {
    for (size_t i = 0, start = 0; i < self->extents.count;
         start = self->extents.at[i++].end * PAGE) {
        const page_file *file = self->extents.at[i].file;
        size_t end = self->extents.at[i].end * PAGE;
        bool is_file = file->fd >= 0;
        if (mmap(memory + start, end - start, PROT_READ | PROT_WRITE,
                 MAP_FIXED | (is_file ? MAP_PRIVATE | MAP_NORESERVE : UNBACKED), file->fd,
                 is_file ? (off_t)start : 0) == MAP_FAILED)
            return errno;
        for (size_t at = start; !is_file && at < end; at += PAGE)
            if (!is_zero(file->view + at))
                memcpy(memory + at, file->view + at, PAGE);
    }
    return 0;
}
