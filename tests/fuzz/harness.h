/* What a fuzz target gives, and what it gets. See docs/testing.md. */
#ifndef ORTET_TESTS_HARNESS_H
#define ORTET_TESTS_HARNESS_H

#include "groups.h"

/* ---- Each target defines these. */

/* Called once. It adds the seeds, which the parser must accept. */
void fuzz_set_up(void);

/* Fails as a test does if an invariant is broken. True if the parser accepted the input. */
bool fuzz_one(ortet_span input);

/* ---- For targets. */

/* Takes the buffer's bytes, and leaves it empty. */
void add_seed(buffer *input);

/* Seconds that guest code may run. Seeds get plenty; no invariant may count on that. */
extern double patience;

/* True for ORTET_OK. An input may be refused, but with a cause, and never as the host's fault. */
bool tolerate(ortet_status status);

void assert_utf8(ortet_span text);

/* Lives as long as the program, has no background threads and leaves nothing in the user's home. */
ortet_runtime *fuzz_runtime(const char *const *guests, size_t count);

/* Writes a file, at the same path each time. */
const char *scratch_file(const buffer *contents);

/* The sandbox must save, and load again in the same state. */
void assert_saves(ortet_sandbox *box, ortet_runtime *runtime);

/* ---- For drivers. */

enum { MOST_SEEDS = 64 };
extern buffer seeds[MOST_SEEDS];
extern size_t seed_count;

/* Changes bytes in place, as LLVMFuzzerMutate does. Returns their new size. */
typedef size_t byte_mutator(uint8_t *data, size_t size, size_t most);

/* Changes the bytes of one group, or moves whole groups, which may come from `donor`. */
buffer mutant_of(ortet_span input, ortet_span donor, byte_mutator *mutate, uint64_t *seed);

#endif
