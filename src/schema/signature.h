/* Tools as a model reads them: typed declarations, with notes on what the types cannot say. */
#ifndef ORTET_SCHEMA_SIGNATURE_H
#define ORTET_SCHEMA_SIGNATURE_H

#include "schema/schema.h"

/* Adds "(amount: float, note: str = "") -> bool". Either schema may be NULL. A guest
 * without numpy and pandas gets their values as lists and dicts. */
void ortet__python_signature(buffer *out, const schema *args, const schema *returns,
                             bool has_pandas);

/* Adds "(args: { amount: number }): Promise<boolean>". */
void ortet__typescript_signature(buffer *out, const schema *parameters, const schema *returns);

/* Each adds a declaration, with the lines of `notes` in a comment that they cannot end. */
void ortet__python_declaration(buffer *out, const char *name, const schema *args,
                               const schema *returns, bool has_pandas, ortet_span notes);
void ortet__typescript_declaration(buffer *out, const char *name, const schema *parameters,
                                   const schema *returns, ortet_span notes);

/* Adds lines of notes on a tool's own schema, or on a policy's for a tool with these `parameters`.
 * Either may be NULL. */
void ortet__schema_notes(buffer *out, const schema *node, const schema *parameters);

#endif
