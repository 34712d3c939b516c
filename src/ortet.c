/* Joins the layers: a sandbox reaches the folders above it only through these tables. */
#include "check/dialect.h"
#include "replay/record.h"

ortet_status ortet_runtime_new(ortet_runtime **out, const ortet_runtime_options *options,
                               ortet_error *err) {
    ortet_status status = ortet__runtime_new(out, options, err);
    if (!status) {
        (*out)->recorder = &ortet__recorder;
        (*out)->translator = &ortet__translator;
    }
    return status;
}
