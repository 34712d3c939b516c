/* A guest that makes whatever calls it is told to, of all that the kernel offers. It takes a script
 * as its input and, unless it is stopped, prints it with all that the calls wrote into it. */
#ifndef ORTET_TESTS_RELAY_H
#define ORTET_TESTS_RELAY_H

#include "harness.h"

enum { MOST_RELAYED = 64, MOST_SCRIPT_BYTES = 1 << 21 };

/* As an argument: what the call before gave. */
#define LAST_RESULT UINT64_C(0x7e57ab1e7e57ab1e)

typedef struct relayed {
    uint32_t import; /* from 1; 0 ends the script */
    int32_t result;
    uint64_t args[9];
} relayed;

/* Zero is empty. The calls come first in `bytes`, and then their data. */
typedef struct script {
    buffer bytes;
    size_t count;
} script;

/* A runtime whose language "wat" is this guest. */
ortet_runtime *relay_runtime(void);

/* Each gives an address, which is also an offset in what the guest prints. */
uint64_t relay_data(script *self, ortet_span data);
uint64_t relay_room(script *self, size_t size);

/* Calls past MOST_RELAYED are dropped. */
void relay_call(script *self, const char *name, const uint64_t *args, size_t count);
#define RELAY(self, name, ...)                              \
    relay_call(self, name, (const uint64_t[]){__VA_ARGS__}, \
               sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* Frees the script. Without a call of "reply" it replies with an empty map. */
ortet_result *relay_run(ortet_sandbox *box, script *self);

#endif
