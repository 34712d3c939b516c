/* HTTP to servers in the sandbox, for `curl` and git. */
#ifndef ORTET_SHELL_LOOPBACK_H
#define ORTET_SHELL_LOOPBACK_H

#include "gate.h"

/* As gate_call for an "http" message, but a server that listens in the sandbox comes first. */
answer http_call(const wire_writer *message, int64_t timeout);

#endif
