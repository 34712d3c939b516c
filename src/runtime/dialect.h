/* TypeScript is a language with no guest of its own. A compiler translates it for another. */
#ifndef ORTET_RUNTIME_DIALECT_H
#define ORTET_RUNTIME_DIALECT_H

#include "runtime/runtime.h"

#define DIALECT "ts"
#define DIALECT_HOST "js"

#define NEEDS_TYPESCRIPT \
    "needs the typescript pack, which is not installed; `ortet guests build typescript` adds it"

bool ortet__is_dialect(const ortet_runtime *runtime, const char *language);

/* The compiler for `language`, or NULL if that is no dialect or its pack is missing. */
guest *ortet__translator_of(const ortet_runtime *runtime, const char *language);

/* The same, or else the installed guest of compilers that has this name. */
guest *ortet__compiler_guest(const ortet_runtime *runtime, const char *name);

#endif
