/* Copying a journal with its guests and libraries embedded. Nothing in it is run. */
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "format/snapshot_envelope.h"
#include "format/snapshot_libraries.h"
#include "format/snapshot_load.h"
#include "replay/journal_file.h"
#include "runtime/libraries.h"

typedef struct copying {
    ortet_runtime *runtime;
    bool consent;
    journal_reader from;
    unpacker in;
    buffer guests; /* of pointers */
} copying;

static digest find_library(copying *self) {
    unpacker *in = &self->in;
    digest id;
    reader_copy(&in->in, &id, sizeof id);
    ortet__embedded_libraries_unpack(in, self->runtime, self->consent);
    ortet__unpack_end(in);
    if (!in->status)
        in->status = ortet__library_find(&(library *){NULL}, self->runtime, id, &in->cause);
    return id;
}

/* Before anything is written, so that a missing guest changes no file. */
static void find_guests(copying *self) {
    unpacker *in = &self->in;
    for (record_kind kind; (kind = ortet__journal_next(&self->from, in));)
        if (kind == RECORD_GUEST)
            ortet__guests_unpack(&self->guests, in, self->runtime, self->consent);
        else if (kind == RECORD_LIBRARY)
            (void)find_library(self);
    ortet__journal_rewind(&self->from, in);
}

static void embed_guests(buffer *draft, copying *self) {
    unpacker *in = &self->in;
    packer sections = {.out = draft};
    for (named_guest named; ortet__guest_unpack(&named, in);) {
        const guest *found = guest_by_id(&self->guests, named.identity.id);
        if (found)
            in->status = ortet__guest_pack(&sections, found, true, &in->cause);
        else
            ortet__refuse(in, "it was changed while it was being read");
    }
    ortet__unpack_end(in);
    ortet__packer_free(&sections);
}

static void embed_library(buffer *draft, copying *self) {
    unpacker *in = &self->in;
    packer sections = {.out = draft};
    digest id = find_library(self);
    ortet__buffer_add(draft, &id, sizeof id);
    if (!in->status)
        in->status = ortet__library_keep(&sections, self->runtime, id, true, NULL, &in->cause);
    ortet__packer_free(&sections);
}

static void copy_records(copying *self, journal_writer *out, const char *to) {
    unpacker *in = &self->in;
    buffer draft = {0};
    int failure = 0;
    for (record_kind kind; !failure && (kind = ortet__journal_next(&self->from, in));) {
        ortet__draft_begin(&draft);
        if (kind == RECORD_GUEST)
            embed_guests(&draft, self);
        else if (kind == RECORD_LIBRARY)
            embed_library(&draft, self);
        else
            ortet__buffer_add(&draft, in->in.at, in->in.left);
        ortet__draft_seal(&draft);
        failure = in->status ? 0 : ortet__journal_append(out, kind, &draft);
    }
    ortet__buffer_free(&draft);
    if (!failure && !in->status && fsync(out->fd))
        failure = errno;
    if (failure)
        in->status = failure == ENOMEM
                         ? FAIL_NOMEM(&in->cause)
                         : FAIL_OS(&in->cause, failure, "cannot write the journal %.300s", to);
}

static void write_copy(copying *self, const char *to) {
    unpacker *in = &self->in;
    journal_writer out;
    in->status = ortet__journal_create(&out, to, &in->cause);
    if (!in->status)
        copy_records(self, &out, to);
    /* A part of the copy would pass for a journal that a crash had cut short. */
    char target[PATH_MAX];
    if (in->status && out.fd >= 0 && !ortet__follow_links(target, to) &&
        ortet__journal_is_at(&out, target))
        (void)unlink(target);
    ortet__journal_close(&out);
}

ortet_status ortet_journal_make_portable(ortet_runtime *runtime, const char *path, const char *to,
                                         const ortet_load_options *options, ortet_error *err) {
    if (!runtime || !path || !to)
        return FAIL(err, ORTET_INVALID, "the runtime or a path is NULL");
    copying self = {.runtime = runtime};
    ortet_load_options given;
    ortet_status status = ortet__load_options(&given, &self.in, options, err);
    if (status)
        return status;
    self.consent = given.embedded_guests;
    ortet__journal_open(&self.from, &self.in, path);
    find_guests(&self);
    if (!self.in.status)
        write_copy(&self, to);
    ortet__journal_reader_close(&self.from);
    ortet__buffer_free(&self.guests);
    return ortet__unpacker_finish(&self.in, path, err);
}
