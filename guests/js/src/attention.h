/* What running code looks at in each loop and call. engine.h has the bits of a stop. */
#ifndef ORTET_JS_ATTENTION_H
#define ORTET_JS_ATTENTION_H

#include <stdint.h>

/* The host sets bits of the whole word. `is_timed` is for the time limit of node:vm. */
extern volatile union engine_attention {
    uint32_t any;
    struct {
        uint16_t stop, is_timed;
    };
} engine_attention;
#define engine_stop engine_attention.stop

#endif
