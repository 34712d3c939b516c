/* Declares the host's own form of a call whose import in the C library we stand in for. */
#ifndef ORTET_PYTHON_WASI_IMPORT_H
#define ORTET_PYTHON_WASI_IMPORT_H

#define WASI_IMPORT(name) \
    __attribute__((import_module("wasi_snapshot_preview1"), import_name(#name)))

#endif
