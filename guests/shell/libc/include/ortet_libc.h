/* What this C library has beyond musl's interface. */
#ifndef ORTET_SHELL_LIBC_H
#define ORTET_SHELL_LIBC_H

/* Runs constructors and, if `environment` is NULL, reads that of the process. `_start` does this.
 */
void __start_libc(char *name, char **environment);

/* Runs the handlers of pending signals. A loop that makes no system call should do so at times. */
void __poll_signals(void);

/* Forks. The child has the memory but not the native stack, so it starts in `resume`, which must
 * not return. There, a longjmp to a frame of the parent goes to `__lost_jump` instead. */
int __fork_to(void (*resume)(void));
extern void *__lost_jump;   /* a jmp_buf */
extern void *__lost_target; /* the jmp_buf that was meant */
extern void *__fork_depth;  /* the parent's frames lie above; NULL if there was no fork */

/* See <unistd.h>. */
void *__vfork_buffer(void);
int __vfork_begin(void);
int __vfork_result(void);

#endif
