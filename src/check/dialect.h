/* Translating a run of TypeScript, with the compiler of the typescript pack. */
#ifndef ORTET_CHECK_DIALECT_H
#define ORTET_CHECK_DIALECT_H

#include "sandbox/translator.h"

extern const translator_methods ortet__translator;

#endif
