#include "format/snapshot_base.h"

#include "runtime/catalogue.h"

/* A base serves many files, so it is hashed once. Threads that race store the same words. */
static bool name_base(fingerprint *out, ortet_snapshot *base) {
    uint64_t words[2] = {base->world_hash[0], base->world_hash[1]};
    if (words[0] && words[1]) {
        memcpy(out, words, sizeof words);
        return true;
    }
    if (!ortet__state_hash(out, &base->saved->state, NULL))
        return false;
    memcpy(words, out, sizeof words);
    base->world_hash[0] = words[0];
    base->world_hash[1] = words[1];
    return true;
}

ortet_status ortet__base_check(const ortet_snapshot *base, const ortet_runtime *runtime,
                               ortet_error *err) {
    return base && base->settings.runtime != runtime
               ? FAIL(err, ORTET_INVALID, "the base belongs to another runtime")
               : ORTET_OK;
}

bool ortet__base_has_twin(const world *base, const guest *wanted) {
    const guest *each;
    for (size_t i = 0; base && (each = ortet__guest_in(base, i)); i++)
        if (each != wanted && digest_equals(each->loaded.id, wanted->loaded.id))
            return true;
    return false;
}

void ortet__base_pack(packer *out, ortet_snapshot *base) {
    fingerprint name = {{0}};
    out->body.failed |= !name_base(&name, base);
    ortet__buffer_add(&out->body, &name, sizeof name);
    ortet__pack(out, "BASE");
}

const world *ortet__base_unpack(unpacker *in, ortet_snapshot *base) {
    fingerprint named, given;
    if (!ortet__unpack_if(in, "BASE", sizeof named))
        return NULL;
    reader_copy(&in->body, &named, sizeof named);
    if (!ortet__unpack_done(in))
        return NULL;
    if (!base)
        ortet__refuse(in, "it is a difference, which opens only whole and with its base");
    else if (!name_base(&given, base))
        unpack_out_of_memory(in);
    else if (memcmp(&named, &given, sizeof named) != 0)
        ortet__refuse(in, "it is a difference from another base than the one given");
    else
        return &base->saved->state;
    return NULL;
}
