#include "kernel/stock.h"

#include "base/text.h"
#include "vfs/resolve.h"

/* ---- Rights. */

enum {
    ALL_RIGHTS = (1 << 30) - 1,
    PATH_RIGHTS = RIGHT_MAKE_FOLDER | RIGHT_MAKE_FILE | RIGHT_LINK_FROM | RIGHT_LINK_TO |
        RIGHT_OPEN | RIGHT_LIST | RIGHT_READ_LINK | RIGHT_RENAME_FROM | RIGHT_RENAME_TO |
        RIGHT_STAT_PATH | RIGHT_TRUNCATE_PATH | RIGHT_DATE_PATH | RIGHT_SYMLINK |
        RIGHT_REMOVE_FOLDER | RIGHT_REMOVE_FILE,
    CONTENT_RIGHTS = RIGHT_READ | RIGHT_SEEK | RIGHT_TELL | RIGHT_WRITE | RIGHT_ADVISE |
        RIGHT_ALLOCATE | RIGHT_TRUNCATE | RIGHT_POLL
};

rights ortet__rights_of(const struct kernel *self, const open_file *file) {
    uint32_t lacking = (file->readable ? 0U : RIGHT_READ | RIGHT_LIST) |
                       (file->writable ? 0U : RIGHT_WRITE) |
                       (is_stream(file) ? RIGHT_SEEK | RIGHT_TELL : 0U);
    if (!is_stock(self))
        return (rights){ALL_RIGHTS & ~lacking, ALL_RIGHTS};
    if (is_folder(self, file))
        lacking = CONTENT_RIGHTS;
    else
        lacking |= PATH_RIGHTS | (file->writable ? 0U : RIGHT_ALLOCATE | RIGHT_TRUNCATE);
    return (rights){ALL_RIGHTS & ~lacking & ~file->withheld.base,
                    ALL_RIGHTS & ~file->withheld.inheriting};
}

/* Two standard libraries ask too little for a folder, and count on runtimes that do not mind. Go's
 * leaves out truncation, with syncing data, from all that it opens to read. Zig's passes on only
 * the folder's own rights, which have nothing for a file's contents. */
static rights as_meant(uint32_t base, uint32_t inheriting) {
    rights meant = {base | (base & RIGHT_READ ? RIGHT_LIST : 0U), inheriting};
    if ((base & (PATH_RIGHTS | RIGHT_DATASYNC)) == (PATH_RIGHTS & ~RIGHT_TRUNCATE_PATH))
        meant.base |= RIGHT_TRUNCATE_PATH;
    if (inheriting == base && (base & RIGHT_OPEN) && !(base & CONTENT_RIGHTS))
        meant.inheriting |= CONTENT_RIGHTS;
    return meant;
}

/* Programs are tried on runtimes that ask no right for seeking, syncing or attributes, so those
 * come unasked. So does listing a folder that is opened to be read. */
void ortet__grant_rights(const struct kernel *self, open_file *file, const open_file *folder,
                         uint64_t base, uint64_t inheriting) {
    bool holds_names = is_folder(self, file);
    rights wanted = as_meant((uint32_t)base, (uint32_t)inheriting);
    uint32_t must_ask = holds_names ? PATH_RIGHTS : RIGHT_TRUNCATE;
    uint32_t must_inherit = must_ask | (holds_names ? 0U : RIGHT_READ | RIGHT_WRITE);
    uint32_t from_above = folder->withheld.inheriting;
    file->withheld.base |= (must_ask & ~wanted.base) | (must_inherit & from_above);
    file->withheld.inheriting = holds_names ? ALL_RIGHTS & (~wanted.inheriting | from_above) : 0;
}

int ortet__narrow_rights(const struct kernel *self, open_file *file, uint64_t base,
                         uint64_t inheriting) {
    rights now = ortet__rights_of(self, file);
    if ((base & ~(uint64_t)now.base) || (inheriting & ~(uint64_t)now.inheriting))
        return NOT_CAPABLE;
    file->withheld.base |= now.base & ~(uint32_t)base;
    file->withheld.inheriting |= now.inheriting & ~(uint32_t)inheriting;
    return 0;
}

/* ---- Paths. */

int ortet__check_stock_path(const struct kernel *self, const open_file *folder, ortet_span path) {
    if (!is_stock(self) || path.length >= MAX_PATH)
        return 0;
    if (path.length && path.data[0] == '/')
        return NOT_CAPABLE;
    for (size_t depth = 0; path.length && !folder->preopened; span_skip_any(&path, "/")) {
        ortet_span name = span_take_until(&path, "/");
        if (span_equals(name, "..") && !depth--)
            return NOT_CAPABLE;
        depth += !span_equals(name, "..") && !span_equals(name, ".");
    }
    return 0;
}

/* Whether `path` is `start`, or lies below it. */
static bool leads_through(ortet_span path, const char *start) {
    size_t length = strlen(start);
    while (length && start[length - 1] == '/')
        length--;
    return length && length <= path.length && !memcmp(path.data, start, length) &&
           (length == path.length || path.data[length] == '/');
}

bool ortet__is_given_as_absolute(const struct kernel *self, ortet_span path) {
    const command_line *words = self->job.caller->words;
    bool is_given = false;
    for (size_t at = 0; words && at < words->args.length; at += strlen(words->args.data + at) + 1) {
        const char *word = words->args.data + at, *equals = strchr(word, '=');
        word = equals ? equals + 1 : word;
        if (!at)
            continue;
        if (leads_through(path, strncmp(word, "./", 2) ? word : word + 2))
            return false;
        is_given |= *word == '/' && leads_through(path, word + 1);
    }
    return is_given;
}

typedef struct file_key {
    uint64_t mount, identity;
} file_key;

static ortet_span key_of(file_key *out, const struct kernel *self, vnode node) {
    *out = (file_key){node.mount, vfs_identity(&self->state.files, node)};
    return (ortet_span){(const char *)out, sizeof *out};
}

/* Beyond the bound, files are taken for ones that were there before. */
int ortet__note_made(struct kernel *self, const location *made) {
    enum { MOST_NOTED = 1 << 16 };
    file_key key;
    if (!made->is_guessed || self->job.made_count == MOST_NOTED)
        return 0;
    self->job.made_count++;
    return ortet__map_edit(&self->job.made, key_of(&key, self, made->at.node), 0) ? 0 : ENOMEM;
}

int ortet__find_doubt(bool *out, struct kernel *self, const location *found) {
    vfs *files = &self->state.files;
    const place *at = &found->at;
    file_key key;
    *out = false;
    if (!found->is_guessed || !at->node.number ||
        ortet__map_find(self->job.made, key_of(&key, self, at->node)))
        return 0;
    vnode home, folder = at->folder, below = {0};
    int failure = ortet__working_folder(&home, self);
    while (!failure && !vnode_equals(folder, home) && !vnode_equals(folder, below)) {
        below = folder;
        failure = ortet__vfs_find(&folder, files, below, ortet_text(".."), false);
    }
    *out = !vnode_equals(folder, home);
    return failure;
}

int ortet__check_guess(struct kernel *self, const location *found) {
    const place *at = &found->at;
    bool is_doubtful = false;
    int failure = ortet__find_doubt(&is_doubtful, self, found);
    if (failure || !is_doubtful)
        return failure;
    ortet__job_note(
        self,
        "refused to replace \"%.*s\" outside the working directory, since WASI does not "
        "say whether its path is absolute; give the absolute path as an argument",
        (int)at->name_length, at->name);
    return NOT_CAPABLE;
}
