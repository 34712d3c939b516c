/* Mutations that keep an input's groups whole. */
#include "harness.h"

enum { MOST_GROUPS = 2048, MOST_GROWTH = 64, OPENING = 3, CLOSING = 2 };

static buffer spliced(ortet_span input, size_t start, size_t end, ortet_span between) {
    buffer out = {0};
    ortet__buffer_add(&out, input.data, start);
    ortet__buffer_add(&out, between.data, between.length);
    ortet__buffer_add(&out, input.data + end, input.length - end);
    return out;
}

static buffer changed(ortet_span input, size_t start, size_t end, byte_mutator *mutate) {
    buffer part = {0};
    ortet__buffer_add(&part, input.data + start, end - start);
    (void)ortet__buffer_extend(&part, MOST_GROWTH);
    size_t length = mutate((uint8_t *)part.data, end - start, part.length);
    buffer out = spliced(input, start, end, (ortet_span){part.data, length});
    ortet__buffer_free(&part);
    return out;
}

/* Most often one of the same kind as `like`. With `pair` it takes the next along, as a key needs
 * its value. */
static ortet_span donation(ortet_span donor, char like, bool pair, uint64_t *seed) {
    static group found[MOST_GROUPS];
    size_t count = find_groups(found, MOST_GROUPS, donor);
    if (!count)
        return donor;
    size_t index = next_random(seed, count);
    for (uint64_t tries = next_random(seed, 8); tries && found[index].kind != like; tries--)
        index = next_random(seed, count);
    size_t end = found[index].end;
    for (size_t next = index + 1; pair && next < count; next++)
        if (found[next].start == found[index].end)
            end = found[next].end;
    return (ortet_span){donor.data + found[index].start, end - found[index].start};
}

buffer mutant_of(ortet_span input, ortet_span donor, byte_mutator *mutate, uint64_t *seed) {
    static group found[MOST_GROUPS];
    size_t count = find_groups(found, MOST_GROUPS, input);
    uint64_t choice = next_random(seed, 16);
    if (!count || choice < 2)
        return changed(input, 0, input.length, mutate);
    group victim = found[next_random(seed, count)];
    if (choice < 10)
        return changed(input, victim.start + OPENING, victim.end - CLOSING, mutate);
    if (choice == 10)
        return spliced(input, victim.start, victim.end, ortet_text(""));
    if (choice == 11) {
        buffer out = spliced(input, 0, 0, ortet_text(""));
        out.data[victim.start + OPENING - 1] = found[next_random(seed, count)].kind;
        return out;
    }
    return spliced(input, victim.start, choice < 14 ? victim.end : victim.start,
                   donation(donor, victim.kind, choice == 15, seed));
}
