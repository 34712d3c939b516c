/* The library's allocations and system calls go through faults.c, which can make any one fail. */
#ifndef ORTET_TESTS_FAULTS_H
#define ORTET_TESTS_FAULTS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct fault_plan {
    bool is_on;
    bool spares_io;   /* only allocations count */
    bool persists;    /* every call after the first failure fails too */
    long left;        /* calls that succeed before one fails */
    const char *call; /* the first that failed, or NULL */
    int cause;        /* its errno value */
} fault_plan;

extern _Thread_local fault_plan planned_fault;

/* What each thread that this one starts takes for its plan, and how many of them have met it. */
extern _Thread_local fault_plan fault_for_threads;
long threads_that_met_a_fault(void);

/* Makes the nth allocation on this thread from now on fail, counting from 0. The second function
 * ends that, and says whether it happened. */
void fail_allocation(long nth);
bool allocation_failed(void);

/* Unless it is NULL, this is told the address of each block that this thread has just freed. */
extern _Thread_local void (*after_free)(uintptr_t block);

/* What the library and the test hold, on all threads. It leaves out wasmtime's own. */
typedef struct holdings {
    long blocks, mapped_bytes;
} holdings;

holdings current_holdings(void);

#endif
