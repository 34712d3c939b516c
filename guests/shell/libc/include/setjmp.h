/* The compiler knows only setjmp and longjmp, and by those names. */
#include_next <setjmp.h>

#ifndef ORTET_SHELL_SETJMP_H
#define ORTET_SHELL_SETJMP_H
void *__save_signal_mask(void *buffer, int wanted);

#define _setjmp(buffer) setjmp(buffer)
#define _longjmp(buffer, value) longjmp(buffer, value)
#define sigsetjmp(buffer, mask) setjmp(__save_signal_mask(buffer, mask))
#endif
