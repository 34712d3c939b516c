/* Sending and receiving. A packet is its head, its sender's port and address if it has one, its
 * entries and its data. A stream's bytes join the last packet, unless either carries entries. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "world/sockets.h"

/* The length of the data as a u32, and then of the address and the entries as a byte each. */
enum { HEAD_SIZE = 6, ENTRY_SIZE = sizeof(uint32_t) };
enum { MAX_IPV4_DATAGRAM = 65507, MAX_IPV6_DATAGRAM = 65527 };

packet ortet__packet_read(reader *in) {
    uint32_t length = reader_u32(in);
    packet found = {.sender.length = reader_u8(in)};
    size_t entry_count = reader_u8(in);
    in->failed |= found.sender.length > MAX_SOCKET_NAME || entry_count > ORTET_PASSED_MAX;
    if (found.sender.length && !in->failed) {
        found.sender.port = (uint16_t)reader_number(in, sizeof found.sender.port);
        ortet_span address = reader_take(in, found.sender.length);
        memcpy(found.sender.bytes, address.data, address.length);
    }
    found.entries = reader_take(in, entry_count * ENTRY_SIZE);
    found.data = reader_take(in, length);
    return found;
}

static reader packets_from(const packet_queue *queue, uint32_t offset) {
    return reader_of((ortet_span){queue->bytes ? queue->bytes + offset : "", queue->end - offset});
}

static char *put(char *to, const void *data, size_t length) {
    if (length)
        memcpy(to, data, length);
    return to + length;
}

static char *put_head(char *to, uint64_t length, uint8_t address_length, size_t entry_count) {
    to = put(to, &(uint32_t){(uint32_t)length}, sizeof(uint32_t));
    return put(to, (uint8_t[]){address_length, (uint8_t)entry_count}, 2);
}

/* Moves the packets to a block of just that size. */
static bool reallocate(packet_queue *queue, uint32_t capacity) {
    uint32_t length = queue_length(queue);
    char *block = capacity ? malloc(capacity) : NULL;
    if (capacity && !block)
        return false;
    if (block && length)
        memcpy(block, queue->bytes + queue->start, length);
    free(queue->bytes);
    *queue = (packet_queue){block, 0, length ? queue->last - queue->start : 0, length, capacity};
    return true;
}

void ortet__copy_parts(const ortet_span *parts, uint64_t skipped, char *flat, size_t length,
                       bool into_parts) {
    for (; length; parts++) {
        size_t offset = min_u64(skipped, parts->length);
        size_t piece = min_u64(parts->length - offset, length);
        char *part = (char *)parts->data + offset;
        (void)put(into_parts ? part : flat, into_parts ? flat : part, piece);
        skipped -= offset;
        flat += piece;
        length -= piece;
    }
}

static uint32_t entry_at(ortet_span entries, size_t index) {
    uint32_t entry = 0;
    memcpy(&entry, entries.data + index * ENTRY_SIZE, ENTRY_SIZE);
    return entry;
}

/* ---- Sending. */

/* Linux lets TCP's buffers grow by themselves, unless a program has given either a size. */
static uint32_t capacity_between(const socket_state *from, const socket_state *to) {
    uint32_t sender = ortet__buffer_size(from, OPTION_SEND_BUFFER);
    uint32_t receiver = ortet__buffer_size(to, OPTION_RECEIVE_BUFFER);
    if (!is_tcp(from))
        return from->family == ORTET_AF_UNIX ? sender : receiver;
    return to->examined + (from->options[OPTION_SEND_BUFFER] ? sender + receiver : TCP_CAPACITY);
}

bool ortet__socket_has_room(const socket_state *from, const socket_state *to) {
    return queue_length(&to->input) < capacity_between(from, to);
}

/* `sender` is NULL in a connection. */
static int enqueue(world *self, socket_state *to, const endpoint *sender, const sending *what,
                   uint64_t length) {
    packet_queue *queue = &to->input;
    size_t entry_count = what->entries.length / ENTRY_SIZE;
    uint8_t address_length = sender ? sender->length : 0;
    reader tail = packets_from(queue, queue->last);
    packet last = ortet__packet_read(&tail);
    bool joins =
        to->type == ORTET_SOCK_STREAM && !tail.failed && !last.entries.length && !entry_count;
    uint64_t size = length + what->entries.length + (joins ? 0 : HEAD_SIZE) +
                    (address_length ? sizeof sender->port + address_length : 0);
    uint64_t cost = size + entry_count * IN_FLIGHT_COST;
    if (self->network->in_flight + entry_count > MAX_IN_FLIGHT || cost > what->room)
        return cost > what->room ? ENOBUFS : ENFILE;
    if (queue->end + size > queue->capacity &&
        !reallocate(queue, (uint32_t)(queue_length(queue) * 3 / 2 + size)))
        return ENOMEM;
    char *at = queue->bytes + queue->end;
    if (joins) {
        (void)put_head(queue->bytes + queue->last, last.data.length + length, 0, 0);
    } else {
        queue->last = queue->end;
        at = put_head(at, length, address_length, entry_count);
        if (address_length)
            at = put(put(at, &sender->port, sizeof sender->port), sender->bytes, address_length);
        at = put(at, what->entries.data, what->entries.length);
    }
    ortet__copy_parts(what->parts, what->skipped, at, length, false);
    queue->end += (uint32_t)size;
    for (size_t i = 0; i < entry_count; i++)
        self->open[entry_at(what->entries, i) - 1].users++;
    self->network->in_flight += (uint32_t)entry_count;
    self->network->cost += cost;
    self->pipe_changes++;
    return 0;
}

/* What finds no taker, or no room, is lost. */
static int send_udp(world *self, uint32_t index, const sending *what, uint64_t length) {
    socket_state *me = socket_at(self, index);
    const endpoint *to = what->to ? what->to : &me->remote;
    if (!what->to && me->stage != SOCKET_CONNECTED)
        return EDESTADDRREQ;
    if (!to->port || length > (ortet__is_ipv4(to) ? MAX_IPV4_DATAGRAM : MAX_IPV6_DATAGRAM))
        return to->port ? EMSGSIZE : EINVAL;
    uint32_t found = 0;
    int failure = ortet__socket_ensure_port(self, index);
    if (failure)
        return failure;
    if (ortet__socket_find(&found, self, me, to, 0)) {
        me->error = what->to ? NO_ERROR : WAS_REFUSED;
        self->pipe_changes++;
        return 0;
    }
    endpoint source = ortet__source_for(me, to);
    socket_state *taker = socket_at(self, found);
    return ortet__socket_has_room(me, taker) ? enqueue(self, taker, &source, what, length) : 0;
}

static int send_unix_message(world *self, uint32_t index, const sending *what, uint64_t length) {
    const socket_state *me = socket_at(self, index);
    uint32_t found = me->peer - 1;
    int failure = 0;
    if (what->to && me->type == ORTET_SOCK_DGRAM)
        failure = ortet__socket_find(&found, self, me, what->to, what->file);
    else if (!me->peer)
        failure = me->stage == SOCKET_CONNECTED ? ECONNREFUSED : ENOTCONN;
    if (failure)
        return failure;
    socket_state *taker = socket_at(self, found);
    if (taker->peer && taker->peer != index + 1)
        return EPERM;
    if (taker->input_ended || length > capacity_between(me, taker))
        return taker->input_ended ? EPIPE : EMSGSIZE;
    return ortet__socket_has_room(me, taker) ? enqueue(self, taker, &me->local, what, length)
                                             : EAGAIN;
}

static int send_stream(uint64_t *length, world *self, uint32_t index, const sending *what) {
    socket_state *me = socket_at(self, index);
    if (me->stage != SOCKET_CONNECTED)
        return is_tcp(me) ? EPIPE : ENOTCONN;
    if (!*length)
        return 0;
    if (!me->peer) {
        /* TCP learns that the other end has gone only from the answer to this. */
        me->output_ended = true;
        self->pipe_changes++;
        return 0;
    }
    socket_state *peer = socket_at(self, me->peer - 1);
    uint32_t capacity = what->overfills ? MAX_QUEUE / 2 : capacity_between(me, peer);
    *length = min_u64(*length, time_until(capacity, queue_length(&peer->input)));
    if (!*length)
        return EAGAIN;
    return enqueue(self, peer, NULL, what, *length);
}

int ortet__socket_send(uint64_t *sent, world *self, uint32_t index, const sending *what) {
    socket_state *me = socket_at(self, index);
    uint64_t length = total_length(what->parts, what->count) - what->skipped;
    int failure = 0;
    if (me->output_ended && (!me->error || me->family == ORTET_AF_UNIX))
        failure = EPIPE;
    else if (me->error)
        failure = ortet__socket_take_error(me);
    else if (me->type == ORTET_SOCK_STREAM)
        failure = send_stream(&length, self, index, what);
    else if (me->family == ORTET_AF_UNIX)
        failure = send_unix_message(self, index, what, length);
    else
        failure = send_udp(self, index, what, length);
    *sent = failure ? 0 : length;
    return failure;
}

/* ---- Receiving. */

/* Drops all before `to`. The block shrinks with what it holds, since only that is counted. */
static int advance(world *self, socket_state *me, uint32_t to, uint32_t entry_count) {
    packet_queue *queue = &me->input;
    me->parsed = 0;
    self->network->cost -= to - queue->start + (uint64_t)entry_count * IN_FLIGHT_COST;
    self->network->in_flight -= entry_count;
    self->pipe_changes++;
    queue->start = to;
    queue->last = (uint32_t)max_u64(queue->last, to);
    bool is_loose = queue_length(queue) <= queue->capacity / 3;
    return is_loose && !reallocate(queue, queue_length(queue)) ? ENOMEM : 0;
}

static int nothing_to_read(socket_state *me) {
    if (me->error)
        return ortet__socket_take_error(me);
    if (me->stage != SOCKET_CONNECTED && me->type != ORTET_SOCK_DGRAM)
        return me->family == ORTET_AF_UNIX && me->type == ORTET_SOCK_STREAM ? EINVAL : ENOTCONN;
    return me->input_ended ? 0 : EAGAIN;
}

int ortet__socket_receive(uint64_t *taken, world *self, uint32_t index, receiving *into) {
    socket_state *me = socket_at(self, index);
    packet_queue *queue = &me->input;
    bool is_stream = me->type == ORTET_SOCK_STREAM;
    uint64_t wanted = total_length(into->parts, into->count) - into->skipped;
    *taken = into->length = into->entry_count = 0;
    into->sender = (endpoint){0};
    if (!queue_length(queue) || (is_stream && !wanted))
        return queue_length(queue) ? 0 : nothing_to_read(me);
    reader in = packets_from(queue, queue->start);
    packet next;
    uint64_t piece = 0;
    do {
        next = ortet__packet_read(&in);
        piece = min_u64(next.data.length, wanted - *taken);
        ortet__copy_parts(into->parts, into->skipped + *taken, (char *)next.data.data, piece, true);
        *taken += piece;
    } while (is_stream && in.left && *taken < wanted && !next.entries.length);
    into->length = is_stream ? *taken : next.data.length;
    into->sender = next.sender;
    into->entry_count = (uint32_t)(next.entries.length / ENTRY_SIZE);
    (void)put((char *)into->entries, next.entries.data, next.entries.length);
    if (into->peeks) {
        for (uint32_t i = 0; i < into->entry_count; i++)
            self->open[into->entries[i] - 1].users++;
        return 0;
    }
    uint32_t end = queue->end - (uint32_t)in.left;
    uint32_t rest = is_stream ? (uint32_t)(next.data.length - piece) : 0;
    if (rest) {
        end -= rest + HEAD_SIZE;
        (void)put_head(queue->bytes + end, rest, 0, 0);
    }
    return advance(self, me, end, into->entry_count);
}

ortet_span ortet__socket_input(const socket_state *self) {
    reader in = packets_from(&self->input, self->input.start);
    return ortet__packet_read(&in).data;
}

uint32_t ortet__socket_unread(const socket_state *self) {
    reader in = packets_from(&self->input, self->input.start);
    size_t total = ortet__packet_read(&in).data.length;
    while (in.left && self->type == ORTET_SOCK_STREAM)
        total += ortet__packet_read(&in).data.length;
    return (uint32_t)total;
}

int ortet__queue_discard(world *self, uint32_t index) {
    packet_queue *queue = &socket_at(self, index)->input;
    uint32_t entry_count = 0;
    int failure = 0;
    for (reader in = packets_from(queue, queue->start); in.left;) {
        ortet_span entries = ortet__packet_read(&in).entries;
        for (size_t i = 0; i < entries.length / ENTRY_SIZE; i++, entry_count++)
            failure = failure ? failure : ortet__file_drop(self, entry_at(entries, i));
    }
    (void)advance(self, socket_at(self, index), queue->end, entry_count);
    return failure;
}
