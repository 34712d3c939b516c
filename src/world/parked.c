#include "world/parked.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/value.h"

parked_record *ortet__parked_new(const parked_head *head, const ortet_span *parts) {
    size_t size = sizeof(parked_record);
    for (size_t i = 0; i < PARKED_PARTS; i++)
        size += parts[i].length;
    parked_record *self = malloc(size);
    if (!self)
        return NULL;
    atomic_init(&self->refs, 1);
    self->head = *head;
    char *to = self->bytes;
    for (size_t i = 0; i < PARKED_PARTS; to += parts[i++].length) {
        if (parts[i].length)
            memcpy(to, parts[i].data, parts[i].length);
        self->parts[i] = (ortet_span){to, parts[i].length};
    }
    return self;
}

void ortet__parked_share(parked_record *self) {
    if (self)
        ref_take(&self->refs);
}

void ortet__parked_release(parked_record *self) {
    if (self && ref_drop(&self->refs))
        free(self);
}

/* A command that the host has installed belongs to no guest, and any resident will do. */
struct executable *ortet__parked_guest(const world *self, size_t index) {
    if (index >= self->parked_count)
        return NULL;
    struct executable *own = self->processes[world_resident_count(self) + index].executable;
    if (own->pack)
        return own->pack;
    return own->command.length ? world_resident(self, 0) : own;
}

/* As `ps` shows it: the words with spaces between, and a question mark for what is not text. */
static void add_command(buffer *out, const process *each) {
    ortet_span args = each->parked->parts[PARKED_ARGS];
    buffer text = {0};
    if (args.length)
        ortet__buffer_add(&text, args.data, args.length - 1);
    else
        buffer_add_text(&text, each->executable->is_unix ? "bash" : each->executable->name);
    for (size_t at = 0; at < text.length; at++)
        text.data[at] = (char)(text.data[at] ? text.data[at] : ' ');
    for (size_t at = 0; at < text.length; at++) {
        at += ortet__utf8_prefix((ortet_span){text.data + at, text.length - at}, false);
        if (at < text.length)
            text.data[at] = '?';
    }
    ortet__wire_span(out, ORTET_WIRE_STRING, buffer_span(&text));
    out->failed |= FREE_BUFFERS(&text);
}

void ortet__parked_list(buffer *out, const world *self) {
    ortet__wire_head(out, ORTET_WIRE_LIST, self->parked_count);
    for (uint32_t i = world_resident_count(self); i < self->process_count; i++) {
        ortet__wire_head(out, ORTET_WIRE_MAP, 2);
        ortet__wire_string(out, "pid");
        ortet__wire_int(out, self->processes[i].parked->head.pid);
        ortet__wire_string(out, "command");
        add_command(out, &self->processes[i]);
    }
}
