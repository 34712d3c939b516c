/* The native libraries among the user's packages, and whether each can work with the Python guest.
 *
 * The guest's manifest has "wheel_tags" and "extension_suffixes", as patterns of fnmatch, and the
 * file SYMBOLS_FILE names all that it offers to libraries, one to a line. */
#ifndef ORTET_PACKAGES_NATIVE_H
#define ORTET_PACKAGES_NATIVE_H

#include <strings.h>

#include "base/arena.h"
#include "base/text.h"
#include "runtime/libraries.h"

#define SYMBOLS_FILE "lib/native/symbols"

/* Stands in the tree for a library that cannot work, after its name. It holds the reason. */
#define LEFT_OUT_SUFFIX ".left-out"

typedef struct native_file {
    const char *path;   /* in the tree of packages */
    const char *wheel;  /* the host's path of that; empty for a library that lay in a folder */
    const char *reason; /* why it cannot work; empty if it can */
    library *found;     /* may be NULL only if there is a reason */
} native_file;

typedef struct native_files {
    ortet_runtime *runtime;
    guest *python; /* may be NULL */
    buffer all;    /* of native_file */
    arena texts;
    size_t converted;
} native_files;

/* Whether the name is that of a native library, for any machine. */
bool ortet__is_native(ortet_span path);
bool ortet__is_wasm(ortet_span start);

/* Adds to `out` why no wheel of this name can work, if none can. */
void ortet__check_wheel_name(buffer *out, const native_files *self, ortet_span file_name);

/* `wheel` may be NULL. Of a library that is not WebAssembly the first bytes will do. */
ortet_status ortet__native_add(native_files *self, const char *path, const char *wheel,
                               ortet_span contents, ortet_error *err);

/* Gives a reason to each extension module that needs what nothing offers. */
ortet_status ortet__native_check(native_files *self, ortet_error *err);

/* Forgets those in the folder of that name at the top, or in its NAME.libs. */
void ortet__native_drop(native_files *self, const char *top);
void ortet__native_free(native_files *self);

/* One of the guest's own files. It is empty if there is none. */
ortet_status ortet__guest_file(ortet_span *out, ortet_runtime *runtime, guest *python,
                               const char *path, ortet_error *err);

#endif
