/* Finding a compiler, and giving it a task. */
#ifndef ORTET_CHECK_COMPILER_H
#define ORTET_CHECK_COMPILER_H

#include "check/project.h"
#include "runtime/dialect.h"

/* Borrowed from the runtime. */
typedef struct compiler {
    const char *name;
    guest *target;   /* its own module, or the language of its program */
    ortet_span code; /* the program, if it is one */
} compiler;

/* ---- registry.c */

ortet_status ortet__compiler_find(compiler *out, ortet_runtime *runtime, ortet_role role,
                                  const char *name, ortet_error *err);

/* ---- python.c: the program of the checker "python". */

extern const char ortet__python_checker[];

/* ---- invoke.c */

/* Runs the task in a new sandbox. `*out` is that run's result, whatever became of it, or NULL if
 * the task was cancelled. */
ortet_status ortet__compiler_run(ortet_result **out, ortet_runtime *runtime, const compiler *which,
                                 const char *kind, project *files, const ortet_task *task,
                                 ortet_error *err);

/* Says why a compiler's run failed: ORTET_LIMIT, or ORTET_BAD_GUEST if the fault is its own. */
ortet_status ortet__compiler_failure(const char *name, const ortet_result *failed,
                                     ortet_error *err);

#endif
