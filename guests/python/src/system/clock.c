/* The C library's reading of a clock, by the cheaper import where the host allows. */
#include "quick_abi.h"
#include "wasi_import.h"

WASI_IMPORT(clock_time_get)
int32_t plain_clock_time_get(uint32_t id, uint64_t precision, uint64_t *out);

/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
int32_t __imported_wasi_snapshot_preview1_clock_time_get(uint32_t id, uint64_t precision,
                                                         uint64_t *out) {
    int32_t result = ortet_clock(id, precision, out);
    return result == ORTET_CLOCK_DECLINED ? plain_clock_time_get(id, precision, out) : result;
}
