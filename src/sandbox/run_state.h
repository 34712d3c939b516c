/* Runs as bytes. What is read is hostile, and a failure shows in `in`. See docs/formats.md. */
#ifndef ORTET_SANDBOX_RUN_STATE_H
#define ORTET_SANDBOX_RUN_STATE_H

#include "base/sections.h"
#include "sandbox/pause.h"
#include "sandbox/sandbox.h"

void ortet__spec_write(buffer *out, const run_spec *spec);
run_spec *ortet__spec_read(unpacker *in, reader *from, guest *target);

/* The result of a run whose report (kernel/report_state.h) comes next. It may take `table`. */
void ortet__result_read(ortet_result **out, unpacker *in, const ortet_limits *limits,
                        allowance left, bool is_paused, call_table *table);

void ortet__allowance_write(buffer *out, const allowance *left);
allowance ortet__allowance_read(reader *from, const ortet_limits *most);

void ortet__pause_pack(packer *out, const paused_run *paused);

/* Follows it, if the run began under other limits than those `stored` in the settings. */
void ortet__pause_limits_pack(packer *out, const paused_run *paused, const ortet_limits *stored);

/* NULL if no run is paused; else to be released, even after a failure. With no `guests` the run can
 * only be looked at. */
paused_run *ortet__pause_unpack(unpacker *in, const buffer *guests, const ortet_limits *stored);

/* `paused` may be NULL. False for lack of memory. */
bool ortet__state_hash(fingerprint *out, const world *state, const paused_run *paused);

#endif
