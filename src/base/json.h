/* JSON text for values. */
#ifndef ORTET_BASE_JSON_H
#define ORTET_BASE_JSON_H

#include "base/buffer.h"

/* As ortet_value_to_json, adding to `out`. */
ortet_status ortet__json_write(buffer *out, const ortet_value *value, ortet_error *err);
void ortet__json_string(buffer *out, ortet_span text);

#endif
