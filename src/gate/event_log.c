#include "gate/event_log.h"

#define MOST_LOG_BYTES ((size_t)256 << 20)

void ortet__log_repeat(event_log *self, ortet_span events) {
    *self = (event_log){.unplayed = events, .only_plays = true};
}

bool ortet__log_continue(event_log *self, ortet_span events, bool ends) {
    *self = (event_log){.unplayed = events, .only_plays = ends, .events = self->events};
    ortet__buffer_add(&self->events, events.data, events.length);
    return !self->events.failed;
}

buffer ortet__log_take(event_log *self) {
    buffer events = self->events;
    self->events = (buffer){0};
    return events;
}

bool ortet__log_play(event_log *self, event_kind kind, ortet_span *data) {
    reader in = reader_of(self->unplayed);
    if (!self->diverged) {
        self->played++;
        self->last_wanted = kind;
    }
    bool expected = reader_u8(&in) == kind;
    *data = reader_take(&in, reader_u32(&in));
    self->diverged |= !expected || in.failed;
    if (!self->diverged)
        self->unplayed = (ortet_span){in.at, in.left};
    return !self->diverged;
}

bool ortet__log_play_into(event_log *self, event_kind kind, void *to, size_t length) {
    ortet_span data;
    self->diverged |= !ortet__log_play(self, kind, &data) || data.length != length;
    if (!self->diverged && length)
        memcpy(to, data.data, length);
    return !self->diverged;
}

void ortet__log_record(event_log *self, event_kind kind, const void *data, size_t length) {
    if (self->has_gap)
        return;
    char *to = self->events.length + length > MOST_LOG_BYTES
                   ? NULL
                   : ortet__buffer_extend(&self->events, 5 + length);
    if (!to) {
        self->lacked_memory = self->events.failed;
        ortet__log_abandon(self);
        return;
    }
    to[0] = (char)kind;
    memcpy(to + 1, &(uint32_t){(uint32_t)length}, 4);
    if (length)
        memcpy(to + 5, data, length);
}

bool ortet__log_is_revised(event_log *self) {
    if (self->is_revised)
        return true;
    if (!log_is_playing(self))
        ortet__log_record(self, EVENT_REVISION, NULL, 0);
    else if (!self->unplayed.length || self->unplayed.data[0] != EVENT_REVISION ||
             !ortet__log_play_into(self, EVENT_REVISION, NULL, 0))
        return false;
    return self->is_revised = true;
}

void ortet__log_abandon(event_log *self) {
    self->has_gap = true;
    ortet__buffer_free(&self->events);
}
