/* The files of a sandbox or a snapshot. */
#include "operations.h"

static ortet_files *files_of(const task *self) {
    object owner = self->objects[0];
    return owner.kind == SANDBOX ? ortet_sandbox_files(owner.pointer)
                                 : ortet_snapshot_files(owner.pointer);
}

static const char *path_of(const task *self) {
    return string_in(self->args, "path");
}

static ortet_status reply_with_value(task *self, ortet_status (*get)(ortet_value **, ortet_files *,
                                                                     const char *, ortet_error *)) {
    ortet_value *value;
    return take_value(&self->reply, get(&value, files_of(self), path_of(self), self->err), &value);
}

static ortet_status list_folder(task *self) {
    return reply_with_value(self, ortet_files_list);
}

static ortet_status match_pattern(task *self) {
    return reply_with_value(self, ortet_files_glob);
}

static ortet_status list_changes(task *self) {
    return reply_with_value(self, ortet_files_changes);
}

static ortet_status list_ignored(task *self) {
    return reply_with_value(self, ortet_files_ignored);
}

static ortet_status stat_path(task *self) {
    ortet_file_info info = {0};
    ortet_status status = ortet_files_stat(&info, files_of(self), path_of(self), self->err);
    (void)put_head(&self->reply, ORTET_LIST, 4);
    put_number(&self->reply, info.type);
    put_number(&self->reply, (double)info.length);
    put_number(&self->reply, info.mode & 07777);
    put_number(&self->reply, (double)info.modified / 1e6);
    return status;
}

static ortet_status read_file(task *self) {
    ortet_buffer data;
    ortet_status status = ortet_files_read(&data, files_of(self), path_of(self), self->err);
    return take_buffer(&self->reply, status, ORTET_BYTES, &data);
}

static ortet_status read_link(task *self) {
    ortet_buffer target;
    ortet_status status = ortet_files_read_link(&target, files_of(self), path_of(self), self->err);
    return take_buffer(&self->reply, status, TAG_TEXT, &target);
}

static ortet_status write_file(task *self) {
    return ortet_files_write(files_of(self), path_of(self), span_in(self->args, "data"), self->err);
}

static ortet_status make_folder(task *self) {
    return ortet_files_mkdir(files_of(self), path_of(self), self->err);
}

static ortet_status remove_path(task *self) {
    return ortet_files_remove(files_of(self), path_of(self), flag_in(self->args, "recursive"),
                              self->err);
}

static unsigned overlay_flags(const task *self) {
    return (flag_in(self->args, "ignored") ? ORTET_WITH_IGNORED : 0) |
           (flag_in(self->args, "gitConfig") ? ORTET_WITH_GIT_CONFIG : 0);
}

static ortet_status diff_overlay(task *self) {
    ortet_buffer diff;
    ortet_status status =
        ortet_files_diff_with(&diff, files_of(self), path_of(self), overlay_flags(self), self->err);
    return take_buffer(&self->reply, status, ORTET_BYTES, &diff);
}

/* Replies with the changes that it left out. */
static ortet_status apply_overlay(task *self) {
    ortet_status status =
        ortet_files_apply_with(files_of(self), path_of(self), overlay_flags(self), self->err);
    return status ? status : list_changes(self);
}

static ortet_archive_format format_of(const task *self) {
    return flag_in(self->args, "isAgentFs") ? ORTET_AGENTFS : ORTET_TAR;
}

static ortet_status export_tree(task *self) {
    return ortet_files_export(files_of(self), path_of(self), string_in(self->args, "hostPath"),
                              format_of(self), self->err);
}

static ortet_status import_tree(task *self) {
    return ortet_files_import(files_of(self), path_of(self), string_in(self->args, "hostPath"),
                              format_of(self), self->err);
}

const operation file_operations[] = {
    {"list", list_folder},     {"glob", match_pattern}, {"changes", list_changes},
    {"ignored", list_ignored}, {"stat", stat_path},     {"read", read_file},
    {"readLink", read_link},   {"write", write_file},   {"mkdir", make_folder},
    {"remove", remove_path},   {"diff", diff_overlay},  {"apply", apply_overlay},
    {"export", export_tree},   {"import", import_tree}, {0},
};
