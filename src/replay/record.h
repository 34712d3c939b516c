/* Recording sandboxes in a journal. */
#ifndef ORTET_REPLAY_RECORD_H
#define ORTET_REPLAY_RECORD_H

#include "sandbox/recorder.h"

extern const recorder_methods ortet__recorder;

#endif
