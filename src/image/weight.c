#include "image/weight.h"

static bool has_file(const extent_list *list, size_t count, const page_file *file) {
    for (size_t i = 0; i < count; i++)
        if (list->at[i].file == file)
            return true;
    return false;
}

size_t ortet__image_bytes_beyond(const image *self, const image *other) {
    static const extent_list none = {0};
    const extent_list *theirs = other ? &other->backing->extents : &none;
    size_t pages = 0;
    for (; self && self != other; self = self->flat) {
        const extent_list *ours = &self->backing->extents;
        for (size_t i = 0; i < self->count; i++)
            pages += ref_is_sole(&self->entries[i].page->refs);
        for (size_t i = 0; i < ours->count; i++) {
            const page_file *file = ours->at[i].file;
            if (file && !has_file(ours, i, file) && !has_file(theirs, theirs->count, file))
                pages += file->pages;
        }
    }
    return pages * PAGE;
}
