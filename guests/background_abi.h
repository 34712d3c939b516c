/* How processes outlive a run. It adds to process_abi.h.
 *
 * A run ends once its resident has replied and no other process holds its standard output or error.
 * The host then *parks* those that are left, and they go on in later runs. That needs no help from
 * a program, but the host must compile it a second time, and repeat the run. A program that can do
 * without its native stack spares it both. */
#ifndef ORTET_BACKGROUND_ABI_H
#define ORTET_BACKGROUND_ABI_H

#include "process_abi.h"

/* Tells a resident that its turn must end. Linux's C library keeps this number from programs. */
#define ORTET_SIGNAL_RECALL 33

/* For ortet_detach. */
enum ortet_detachment {
    ORTET_DETACH_NEVER,
    ORTET_DETACH_WHEN_STUCK, /* once all processes are blocked for good; it is not killed for that
                              */
    ORTET_DETACH_ALWAYS
};

#ifdef __wasm__
/* Where a process goes on after the host has dropped its stacks, and where a resident that lingers
 * has its turns. Globals are as they were left. A command ends when this returns. */
ORTET_EXPORT(ortet_turn) void ortet_turn(void);

/* Lets the host drop the caller's native stacks during its next import that can block, which then
 * never returns. Once that would have returned, or sooner, the host calls ortet_turn. So the import
 * must be a wait that can be made again. It does nothing for a resident. */
ORTET_IMPORT(restartable) void ortet_restartable(void);

/* Says when a run may end although the caller holds its output. What the caller writes there goes
 * to whichever run is in progress. A child does not inherit this. */
ORTET_IMPORT(detach) int32_t ortet_detach(uint32_t detachment);

/* Blocks while process `pid` keeps the run from ending, or fails with EINTR. */
ORTET_IMPORT(await_output) int32_t ortet_await_output(int32_t pid);

/* A resident says whether it has work for which the host should call ortet_turn during the runs of
 * others. Each of its own runs starts with no such wish. Returns 1 if the turn must end, from
 * which moment ORTET_SIGNAL_RECALL is pending too, if it is caught. */
ORTET_IMPORT(linger) int32_t ortet_linger(uint32_t wanted);
#endif

#endif
