#include "image/image_state.h"

#include <stdlib.h>

enum { PAGES_IN_SECTION = 64 };

static void xor_page(uint8_t *restrict to, const uint8_t *restrict a, const uint8_t *restrict b) {
    for (size_t i = 0; i < PAGE; i++)
        to[i] = a[i] ^ b[i];
}

static void pack_pages(packer *out, const uint32_t *numbers, size_t count) {
    ortet__buffer_add(&out->body, numbers, count * sizeof *numbers);
    ortet__pack(out, "PAGE");
}

/* A page that neither image has touched is the very same page, and is not read. */
void ortet__image_pack(packer *out, const image *now, const image *reference) {
    page_cursor ours = {now, 0}, theirs = {reference, 0};
    uint32_t numbers[PAGES_IN_SECTION];
    size_t count = 0;
    for (size_t number = 0; number < now->size / PAGE; number++) {
        const uint8_t *page = cursor_page(&ours, number), *old = cursor_page(&theirs, number);
        if (page == old || !memcmp(page, old, PAGE))
            continue;
        char *to = ortet__buffer_extend(&out->body, PAGE);
        if (to)
            xor_page((uint8_t *)to, page, old);
        numbers[count++] = (uint32_t)number;
        if (count == PAGES_IN_SECTION) {
            pack_pages(out, numbers, count);
            count = 0;
        }
    }
    if (count)
        pack_pages(out, numbers, count);
}

static void read_pages(buffer *entries, unpacker *in, page_cursor *reference, size_t size) {
    size_t count = in->body.left / (PAGE + sizeof(uint32_t));
    const uint8_t *stored = (const uint8_t *)reader_take(&in->body, count * PAGE).data;
    in->body.failed |= count == 0;
    for (size_t i = 0; i < count && !in->status && !in->body.failed; i++) {
        size_t number = reader_u32(&in->body), known = ITEM_COUNT(image_entry, entries);
        const image_entry *earlier = (const void *)entries->data;
        in->body.failed |= number >= size / PAGE || (known && number <= earlier[known - 1].number);
        image_page *page = malloc(sizeof *page);
        if (page)
            ortet__buffer_add(entries, &(image_entry){number, page}, sizeof(image_entry));
        if (!page || entries->failed) {
            free(page);
            unpack_out_of_memory(in);
            return;
        }
        atomic_init(&page->refs, 1);
        xor_page(page->bytes, stored + i * PAGE, cursor_page(reference, number));
    }
    (void)ortet__unpack_done(in);
}

/* The reference's own entries, with `fresh` in place of or among them. Takes the fresh pages. */
static image *merge_pages(const image *reference, size_t size, const image_entry *fresh,
                          size_t count) {
    image_backing *under = ortet__backing_prefix(reference->backing, size);
    image *result = under ? ortet__image_new(under, size, reference->count + count) : NULL;
    ortet__backing_release(under);
    if (!result) {
        for (size_t i = 0; i < count; i++)
            free(fresh[i].page);
        return NULL;
    }
    size_t kept = reference->count;
    while (kept && reference->entries[kept - 1].number >= size / PAGE)
        kept--;
    for (size_t old = 0, next = 0; old < kept || next < count;) {
        size_t old_number = old < kept ? reference->entries[old].number : SIZE_MAX;
        if (next < count && fresh[next].number == old_number &&
            !memcmp(fresh[next].page->bytes, ortet__backing_page(result->backing, old_number),
                    PAGE)) {
            free(fresh[next++].page);
            old++;
        } else if (next < count && fresh[next].number <= old_number) {
            old += fresh[next].number == old_number;
            result->entries[result->count++] = fresh[next++];
        } else {
            ref_take(&reference->entries[old].page->refs);
            result->entries[result->count++] = reference->entries[old++];
        }
    }
    return result;
}

image *ortet__image_unpack(unpacker *in, const image *reference, size_t size) {
    buffer entries = {0};
    page_cursor at = {reference, 0};
    while (ortet__unpack_if(in, "PAGE", PAGES_IN_SECTION * (PAGE + sizeof(uint32_t))))
        read_pages(&entries, in, &at, size);
    image *result =
        merge_pages(reference, size, (const void *)entries.data, ITEM_COUNT(image_entry, &entries));
    ortet__buffer_free(&entries);
    if (!result)
        unpack_out_of_memory(in);
    return result;
}
