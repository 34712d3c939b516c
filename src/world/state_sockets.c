/* The section SOCK: sockets, with what has been sent to them. A world that has no socket and has
 * never chosen a port has no such section. See docs/formats.md. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "world/private.h"
#include "world/sockets.h"

enum { HOLDS_NAME = 1, INPUT_ENDED = 2, OUTPUT_ENDED = 4 };

static void write_endpoint(buffer *out, const endpoint *each) {
    ortet__buffer_add(out, &each->port, sizeof each->port);
    buffer_add_u8(out, each->length);
    ortet__buffer_add(out, each->bytes, each->length);
}

static void write_socket(buffer *out, const socket_state *each) {
    buffer_add_u8(out, each->family);
    if (!each->family)
        return;
    uint8_t flags = (each->holds_name ? HOLDS_NAME : 0) | (each->input_ended ? INPUT_ENDED : 0) |
                    (each->output_ended ? OUTPUT_ENDED : 0);
    uint8_t kinds[] = {each->type, each->stage, each->error, flags};
    uint32_t numbers[] = {each->peer, each->listener, each->place, each->examined};
    ortet__buffer_add(out, kinds, sizeof kinds);
    ortet__buffer_add(out, numbers, sizeof numbers);
    write_endpoint(out, &each->local);
    write_endpoint(out, &each->remote);
    buffer_add_u8(out, OPTION_COUNT);
    ortet__buffer_add(out, each->options, sizeof each->options);
    const packet_queue *input = &each->input;
    buffer_add_sized(
        out, (ortet_span){input->bytes ? input->bytes + input->start : "", queue_length(input)});
}

void ortet__sockets_pack(packer *out, const world *state) {
    const struct network *all = state->network;
    if (!all || (!all->count && !all->last_port))
        return;
    ortet__buffer_add(&out->body, &all->last_port, sizeof all->last_port);
    buffer_add_u32(&out->body, all->count);
    for (uint32_t i = 0; i < all->count; i++)
        write_socket(&out->body, &all->sockets[i]);
    ortet__pack(out, "SOCK");
}

static void read_endpoint(endpoint *out, reader *in) {
    out->port = (uint16_t)reader_number(in, sizeof out->port);
    out->length = reader_u8(in);
    in->failed |= out->length > sizeof out->bytes;
    if (!in->failed)
        reader_copy(in, out->bytes, out->length);
}

/* Counts the open files in them as descriptors are counted. Returns an errno value. */
static int read_packets(socket_state *out, world *state, ortet_span stored) {
    if (stored.length > MAX_QUEUE)
        return EINVAL;
    for (reader in = reader_of(stored); in.left;) {
        out->input.last = (uint32_t)(stored.length - in.left);
        packet each = ortet__packet_read(&in);
        if (in.failed ||
            (out->type == ORTET_SOCK_STREAM && (each.sender.length || !each.data.length)))
            return EINVAL;
        for (reader entries = reader_of(each.entries); entries.left;) {
            open_file *passed = entry_of(state, reader_u32(&entries));
            if (!passed || ++state->network->in_flight > MAX_IN_FLIGHT)
                return EINVAL;
            passed->users++;
            state->network->cost += IN_FLIGHT_COST;
        }
    }
    if (!stored.length)
        return 0;
    if (!(out->input.bytes = malloc(stored.length)))
        return ENOMEM;
    memcpy(out->input.bytes, stored.data, stored.length);
    out->input.end = out->input.capacity = (uint32_t)stored.length;
    state->network->cost += stored.length;
    return 0;
}

static int read_socket(socket_state *out, world *state, reader *in) {
    out->family = reader_u8(in);
    if (!out->family)
        return 0;
    out->type = reader_u8(in);
    out->stage = reader_u8(in);
    out->error = reader_u8(in);
    uint8_t flags = reader_u8(in);
    out->holds_name = flags & HOLDS_NAME;
    out->input_ended = flags & INPUT_ENDED;
    out->output_ended = flags & OUTPUT_ENDED;
    out->peer = reader_u32(in);
    out->listener = reader_u32(in);
    out->place = reader_u32(in);
    out->examined = reader_u32(in);
    in->failed |= out->examined > MAX_QUEUE / 2;
    read_endpoint(&out->local, in);
    read_endpoint(&out->remote, in);
    size_t options = reader_u8(in);
    if (options > OPTION_COUNT || out->stage > SOCKET_CONNECTED || out->error > WAS_BROKEN ||
        flags >= 2 * OUTPUT_ENDED || ortet__check_socket_kind(out->family, out->type) ||
        (out->family != ORTET_AF_UNIX && out->local.length != IP_SIZE))
        return EINVAL;
    reader_copy(in, out->options, options * sizeof *out->options);
    for (size_t i = 0; i < options; i++)
        in->failed |= out->options[i] > (uint32_t)INT32_MAX + 1;
    state->network->cost += SOCKET_COST;
    return read_packets(out, state, reader_sized(in));
}

static int read_network(world *state, reader *in) {
    struct network *all = state->network = calloc(1, sizeof *all);
    if (!all)
        return ENOMEM;
    all->last_port = (uint16_t)reader_number(in, sizeof all->last_port);
    uint32_t count = reader_u32(in);
    if (count > MAX_SOCKETS)
        return EINVAL;
    if (!(all->sockets = calloc(count + 1, sizeof *all->sockets)))
        return ENOMEM;
    int failure = 0;
    while (all->count < count && !failure)
        failure = read_socket(&all->sockets[all->count++], state, in);
    return failure || !count || all->sockets[count - 1].family ? failure : EINVAL;
}

/* NULL unless the link leads to a socket like `from`. */
static socket_state *linked(const struct network *all, const socket_state *from, uint32_t link) {
    socket_state *to = link <= all->count ? &all->sockets[link - 1] : NULL;
    return to && to->family && to->type == from->type && is_tcp(to) == is_tcp(from) ? to : NULL;
}

static bool has_sound_peer(const struct network *all, uint32_t index) {
    const socket_state *me = &all->sockets[index];
    const socket_state *peer = me->peer ? linked(all, me, me->peer) : NULL;
    if (!me->peer || !peer || me->stage != SOCKET_CONNECTED)
        return !me->peer;
    return me->type == ORTET_SOCK_DGRAM || (peer != me && peer->peer == index + 1);
}

/* A listener's queue has each place from 0 up, once. */
static bool has_sound_place(const struct network *all, const socket_state *me) {
    for (const socket_state *each = all->sockets; each < me; each++)
        if (each->listener == me->listener && each->place == me->place)
            return false;
    return me->place < all->sockets[me->listener - 1].waiting;
}

/* Each socket belongs to just one open file, or else waits at a listener. */
static bool link_sockets(world *state) {
    struct network *all = state->network;
    uint32_t count = all ? all->count : 0;
    bool is_open[MAX_SOCKETS] = {0};
    for (uint32_t i = 0; i < state->open_count; i++) {
        const open_file *file = &state->open[i];
        if (!file->users || file->device != DEVICE_SOCKET)
            continue;
        if (file->offset >= count || is_open[file->offset] || file->node.mount)
            return false;
        is_open[file->offset] = true;
    }
    for (uint32_t i = 0; i < count; i++) {
        const socket_state *me = &all->sockets[i];
        socket_state *listener = me->listener ? linked(all, me, me->listener) : NULL;
        if (is_open[i] != (me->family && !me->listener) || !has_sound_peer(all, i) ||
            (me->stage == SOCKET_LISTENING && me->type == ORTET_SOCK_DGRAM))
            return false;
        if (me->listener &&
            (!listener || listener->stage != SOCKET_LISTENING || me->stage != SOCKET_CONNECTED))
            return false;
        if (listener)
            listener->waiting++;
    }
    for (uint32_t i = 0; i < count; i++)
        if (all->sockets[i].listener && !has_sound_place(all, &all->sockets[i]))
            return false;
    return true;
}

void ortet__sockets_unpack(world *state, unpacker *in) {
    if (ortet__unpack_if(in, "SOCK", time_add(in->most.memory, 2 * MAX_SOCKETS)))
        end_section(in, read_network(state, &in->body));
    if (!in->status && !link_sockets(state))
        ortet__refuse(in, "its sockets and their open files do not match");
    if (!in->status && network_cost(state) > in->most.memory)
        ortet__refuse(in, "its sockets pass the memory limit; load it with a higher limit");
}
