#include "world/libraries.h"

#include <errno.h>

#include "world/private.h"

const digest *ortet__world_library(const world *self, uint64_t number) {
    return ITEM_AT(digest, &self->libraries, number);
}

uint32_t ortet__library_number(const world *self, digest id) {
    for (uint32_t i = 0; ortet__world_library(self, i); i++)
        if (digest_equals(*ortet__world_library(self, i), id))
            return i;
    return ORTET_MAX_LIBRARIES;
}

int ortet__world_add_library(uint32_t *number, world *self, digest id) {
    *number = ortet__library_number(self, id);
    if (*number < ORTET_MAX_LIBRARIES)
        return 0;
    *number = (uint32_t)ITEM_COUNT(digest, &self->libraries);
    if (*number == ORTET_MAX_LIBRARIES)
        return EMFILE;
    ortet__buffer_add(&self->libraries, &id, sizeof id);
    return self->libraries.failed ? ENOMEM : 0;
}

int ortet__process_add_link(process *self, library_link link) {
    ortet__buffer_add(&self->links, &link, sizeof link);
    return self->links.failed ? ENOMEM : 0;
}

bool ortet__process_has_link(const process *self, uint32_t number) {
    EACH_ITEM (library_link, each, &self->links)
        if (each->number == number)
            return true;
    return false;
}

/* ---- Stored forms. */

void ortet__list_pack(packer *out, const char *tag, const buffer *list) {
    if (!list->length)
        return;
    buffer_add_span(&out->body, buffer_span(list));
    ortet__pack(out, tag);
}

void ortet__libraries_unpack(world *state, unpacker *in) {
    if (!ortet__unpack_if(in, "LIBS", ORTET_MAX_LIBRARIES * sizeof(digest)))
        return;
    int failure = 0;
    do {
        digest id;
        reader_copy(&in->body, &id, sizeof id);
        bool is_new = ortet__library_number(state, id) == ORTET_MAX_LIBRARIES;
        failure = is_new ? ortet__world_add_library(&(uint32_t){0}, state, id) : EINVAL;
    } while (in->body.left && !failure);
    end_section(in, failure);
}

void ortet__links_unpack(process *owner, unpacker *in, const world *state) {
    if (!ortet__unpack_if(in, "LINK", ORTET_MAX_LIBRARIES * sizeof(library_link)))
        return;
    int failure = 0;
    do {
        library_link link;
        reader_copy(&in->body, &link, sizeof link);
        bool is_sound = ortet__world_library(state, link.number) &&
                        !ortet__process_has_link(owner, link.number);
        failure = is_sound ? ortet__process_add_link(owner, link) : EINVAL;
    } while (in->body.left && !failure);
    end_section(in, failure);
}
