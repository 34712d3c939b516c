#include "image/weight.h"

size_t ortet__image_bytes_beyond(const image *self, const image *other) {
    size_t pages = 0;
    for (; self && self != other; self = self->flat) {
        const extent_list *ours = &self->backing->extents;
        for (size_t i = 0; i < self->count; i++)
            pages += ref_is_sole(&self->entries[i].page->refs);
        for (size_t i = 0; i < ours->count; i++) {
            const page_file *file = ours->at[i].file;
            if (extents_find(ours, file) == i && !(other && backing_maps(other->backing, file)))
                pages += file->pages;
        }
    }
    return pages * PAGE;
}
