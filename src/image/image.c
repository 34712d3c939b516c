#include "image/image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "image/system.h"

enum {
    /* A copy into a page that is already private costs about this much less than a fault. */
    WARM_DISCOUNT = 8,
    /* Fewer entries than this are mostly pages that every run writes anyway. An image needs more
     * of them to spend the debt that other images ran up. */
    FEWEST_FOR_OWN_DEBT = 16,
    FEWEST_FOR_BASE_DEBT = 96
};

static const uint8_t zero_page[PAGE];

static bool is_changed(const image_base *base, size_t number) {
    return base->changed && number < base->length / PAGE &&
           (base->changed[number / 8] >> (number % 8) & 1);
}

const uint8_t *ortet__base_page(const image_base *base, size_t number) {
    /* Reading a hole of a memory file would fill it, so the golden base answers where it can. */
    if (base->golden && !is_changed(base, number))
        base = base->golden;
    return number < base->length / PAGE ? base->view + number * PAGE : zero_page;
}

void ortet__base_release(image_base *base) {
    while (base && ref_drop(&base->refs)) {
        image_base *golden = base->golden;
        if (base->view)
            (void)munmap((void *)base->view, base->length);
        if (base->fd >= 0)
            (void)close(base->fd);
        free(base->changed);
        free(base);
        base = golden;
    }
}

void ortet__image_release(image *self) {
    while (self && ref_drop(&self->refs)) {
        image *flat = self->flat;
        for (size_t i = 0; i < self->count; i++)
            if (ref_drop(&self->entries[i].page->refs))
                free(self->entries[i].page);
        ortet__base_release(self->base);
        free(self);
        self = flat;
    }
}

image *ortet__image_new(image_base *base, size_t size, size_t capacity) {
    image *self = malloc(sizeof *self + capacity * sizeof *self->entries);
    if (!self)
        return NULL;
    *self = (image){.refs = 1, .base = base, .size = size};
    ref_take(&base->refs);
    return self;
}

image_page *ortet__page_new(const uint8_t *bytes) {
    image_page *page = malloc(sizeof *page);
    if (page) {
        atomic_init(&page->refs, 1);
        memcpy(page->bytes, bytes, PAGE);
    }
    return page;
}

/* Takes `fd`, which is -1 for a blank image. */
static ortet_status wrap_descriptor(image **out, int fd, size_t size, ortet_error *err) {
    *out = NULL;
    image_base *base = malloc(sizeof *base);
    if (!base) {
        if (fd >= 0)
            (void)close(fd);
        return FAIL_NOMEM(err);
    }
    *base = (image_base){.refs = 1, .fd = fd, .length = fd < 0 ? 0 : size};
    ortet_status status = ORTET_OK;
    void *view = fd < 0 ? NULL : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (view == MAP_FAILED) {
        status = FAIL_OS(err, errno, "cannot map a memory image");
    } else {
        base->view = view;
        *out = ortet__image_new(base, size, 0);
        if (!*out)
            status = FAIL_NOMEM(err);
    }
    ortet__base_release(base);
    return status;
}

ortet_status ortet__image_blank(image **out, size_t size, ortet_error *err) {
    return wrap_descriptor(out, -1, size, err);
}

ortet_status ortet__image_of_file(image **out, int fd, size_t size, ortet_error *err) {
    *out = NULL;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return FAIL_OS(err, errno, "cannot keep a memory image open");
    return wrap_descriptor(out, copy, size, err);
}

/* Gathers pages that are neighbours in both memory and file into one write. Zeros stay holes. */
typedef struct page_writer {
    int fd, failure;
    const uint8_t *start;
    size_t first, count;
} page_writer;

static void flush_pages(page_writer *writer) {
    if (writer->count && !writer->failure)
        writer->failure =
            ortet__write_at(writer->fd, writer->start, writer->count * PAGE, writer->first * PAGE);
    writer->count = 0;
}

static void write_page(page_writer *writer, size_t number, const uint8_t *bytes) {
    if (bytes == zero_page || !memcmp(bytes, zero_page, PAGE))
        return;
    if (!writer->count || number != writer->first + writer->count ||
        bytes != writer->start + writer->count * PAGE) {
        flush_pages(writer);
        writer->start = bytes;
        writer->first = number;
    }
    writer->count++;
}

static ortet_status finish_pages(image **out, page_writer *writer, size_t size, ortet_error *err) {
    *out = NULL;
    flush_pages(writer);
    if (writer->failure) {
        if (writer->fd >= 0)
            (void)close(writer->fd);
        return FAIL_OS(err, writer->failure, "cannot store a memory image");
    }
    ortet__memory_file_seal(writer->fd);
    return wrap_descriptor(out, writer->fd, size, err);
}

ortet_status ortet__image_of_memory(image **out, ortet_span memory, const bool *used,
                                    ortet_error *err) {
    page_writer writer = {0};
    writer.failure = ortet__memory_file(&writer.fd, memory.length);
    for (size_t number = 0; number < memory.length / PAGE; number++)
        if (!used || used[number])
            write_page(&writer, number, (const uint8_t *)memory.data + number * PAGE);
    return finish_pages(out, &writer, memory.length, err);
}

/* Each base holds a descriptor. Flattening only saves time, so it leaves the host the upper half
 * of its allowance; a new descriptor is the lowest free one, which shows how many are in use. */
static bool descriptors_are_scarce(int newest) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)newest > limit.rlim_cur / 2;
}

image *ortet__image_flatten(image *self) {
    image *flat = self->flat;
    if (flat)
        return flat;
    size_t pages = self->size / PAGE;
    uint8_t *changed = calloc(pages / 8 + 1, 1);
    if (!changed)
        return self;
    page_writer writer = {0};
    writer.failure = ortet__memory_file(&writer.fd, self->size);
    if (!writer.failure && descriptors_are_scarce(writer.fd))
        writer.failure = EMFILE;
    for (size_t number = 0, next = 0; number < pages && !writer.failure; number++) {
        bool listed = next < self->count && self->entries[next].number == number;
        if (listed || is_changed(self->base, number))
            changed[number / 8] |= (uint8_t)(1U << (number % 8));
        write_page(&writer, number,
                   listed ? self->entries[next++].page->bytes
                          : ortet__base_page(self->base, number));
    }
    if (finish_pages(&flat, &writer, self->size, NULL)) {
        free(changed);
        return self;
    }
    flat->base->changed = changed;
    flat->base->golden = self->base->golden ? self->base->golden : self->base;
    ref_take(&flat->base->golden->refs);
    image *rival = NULL;
    if (atomic_compare_exchange_strong(&self->flat, &rival, flat))
        return flat;
    ortet__image_release(flat);
    return rival;
}

void ortet__image_charge(image *self, bool warm) {
    size_t rent = (self->count - self->hot) / (warm ? WARM_DISCOUNT : 1);
    if (rent) {
        atomic_fetch_add_explicit(&self->debt, rent, memory_order_relaxed);
        atomic_fetch_add_explicit(&self->base->debt, rent, memory_order_relaxed);
    }
}

/* Only one of several threads gets to spend a debt. */
static bool spend(atomic_size_t *debt, size_t price) {
    return *debt > price && atomic_exchange(debt, 0) > price;
}

image *ortet__image_cheapest(image *self) {
    image *flat = self->flat;
    if (flat)
        return flat;
    /* The base's debt serves chains, in which each image is restored once. Were it inherited by
     * images instead, every sibling would spend it again. */
    size_t avoidable = self->count - self->hot, price = self->size / PAGE;
    if ((avoidable >= FEWEST_FOR_BASE_DEBT && spend(&self->base->debt, price)) ||
        (avoidable >= FEWEST_FOR_OWN_DEBT && spend(&self->debt, price)))
        return ortet__image_flatten(self);
    return self;
}
