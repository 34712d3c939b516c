/* Going on with a thread's Python frames once the native stack under them is gone. */
#ifndef ORTET_PYTHON_FRAMES_H
#define ORTET_PYTHON_FRAMES_H

#include "../runtime.h"

/* Whether each C call between the thread's frames is of a kind that can be finished without it. */
bool frames_can_rejoin(PyThreadState *thread);

/* Makes the thread's frames one chain, as those of a parked thread are. When it is resumed, its
 * innermost C call returns None. Any other C call that cannot be finished lets exceptions through,
 * and raises RuntimeError in place of a result. The thread's native stack must never be returned
 * to, and its linear stack must be intact until this returns. A failure leaves the thread lost. */
int frames_rejoin(PyThreadState *thread, struct _PyInterpreterFrame **top,
                  struct _PyInterpreterFrame **bottom);

/* The same two, for a thread that is to begin its innermost instruction anew, as one that was
 * preempted does. The caller must know that the instruction has had no effect yet. */
bool frames_can_repeat(PyThreadState *thread);
int frames_repeat(PyThreadState *thread, struct _PyInterpreterFrame **top,
                  struct _PyInterpreterFrame **bottom);

/* The operands of the innermost instruction, which is given without its specialization. NULL if
 * they cannot be found. */
PyObject **frames_operands(PyThreadState *thread, int *opcode, int *argument);

#endif
