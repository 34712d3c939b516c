#include "world/libraries.h"

#include <errno.h>
#include <stdlib.h>

const digest *ortet__world_library(const world *self, uint64_t number) {
    return number < self->library_count ? &self->libraries[number] : NULL;
}

uint32_t ortet__library_number(const world *self, digest id) {
    for (uint32_t i = 0; i < self->library_count; i++)
        if (!memcmp(&self->libraries[i], &id, sizeof id))
            return i;
    return ORTET_MAX_LIBRARIES;
}

int ortet__world_add_library(uint32_t *number, world *self, digest id) {
    *number = ortet__library_number(self, id);
    if (*number < ORTET_MAX_LIBRARIES)
        return 0;
    if (self->library_count == ORTET_MAX_LIBRARIES)
        return EMFILE;
    digest *grown = realloc(self->libraries, (self->library_count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    self->libraries = grown;
    *number = self->library_count++;
    grown[*number] = id;
    return 0;
}

int ortet__process_add_link(process *self, library_link link) {
    library_link *grown = realloc(self->links, (self->link_count + 1) * sizeof *grown);
    if (!grown)
        return ENOMEM;
    self->links = grown;
    grown[self->link_count++] = link;
    return 0;
}

bool ortet__process_copy_links(process *child, const process *parent) {
    for (uint32_t i = 0; i < parent->link_count; i++)
        if (ortet__process_add_link(child, parent->links[i]))
            return false;
    return true;
}

bool ortet__process_has_link(const process *self, uint32_t number) {
    for (uint32_t i = 0; i < self->link_count; i++)
        if (self->links[i].number == number)
            return true;
    return false;
}

/* ---- Stored forms. */

static void pack_list(packer *out, const char *tag, const void *items, size_t size) {
    if (!size)
        return;
    ortet__buffer_add(&out->body, items, size);
    ortet__pack(out, tag);
}

void ortet__libraries_pack(packer *out, const world *state) {
    pack_list(out, "LIBS", state->libraries, state->library_count * sizeof(digest));
}

void ortet__links_pack(packer *out, const process *owner) {
    pack_list(out, "LINK", owner->links, owner->link_count * sizeof(library_link));
}

void ortet__libraries_unpack(world *state, unpacker *in) {
    if (!ortet__unpack_if(in, "LIBS", ORTET_MAX_LIBRARIES * sizeof(digest)))
        return;
    do {
        digest id;
        uint32_t number = 0, expected = state->library_count;
        reader_copy(&in->body, &id, sizeof id);
        if (ortet__world_add_library(&number, state, id))
            unpack_out_of_memory(in);
        in->body.failed |= number != expected;
    } while (in->body.left && !in->body.failed && !in->status);
    (void)ortet__unpack_done(in);
}

void ortet__links_unpack(process *owner, unpacker *in, const world *state) {
    if (!ortet__unpack_if(in, "LINK", ORTET_MAX_LIBRARIES * sizeof(library_link)))
        return;
    do {
        library_link link;
        reader_copy(&in->body, &link, sizeof link);
        in->body.failed |=
            link.number >= state->library_count || ortet__process_has_link(owner, link.number);
        if (!in->body.failed && ortet__process_add_link(owner, link))
            unpack_out_of_memory(in);
    } while (in->body.left && !in->body.failed && !in->status);
    (void)ortet__unpack_done(in);
}
