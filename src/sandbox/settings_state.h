/* Settings as bytes. See docs/formats.md. */
#ifndef ORTET_SANDBOX_SETTINGS_STATE_H
#define ORTET_SANDBOX_SETTINGS_STATE_H

#include "base/sections.h"
#include "sandbox/settings.h"

/* Limits, randomness and the environment, into the section's body. */
void ortet__settings_write(buffer *out, const struct settings *settings);

/* The limits at the start of stored settings, as they were stored. */
ortet_limits ortet__stored_limits(reader in);

/* The settings of a new tenant, with limits no higher than `in->most`. Zero after a failure. */
void ortet__settings_read(struct settings *out, unpacker *in, reader *from, ortet_runtime *runtime);

#endif
