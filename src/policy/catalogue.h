/* What guests and models are told of the tools. Those that the policy shuts are left out. */
#ifndef ORTET_POLICY_CATALOGUE_H
#define ORTET_POLICY_CATALOGUE_H

#include "policy/authority.h"

typedef enum tool_language {
    TOOLS_IN_PYTHON,
    TOOLS_IN_PYTHON_WITHOUT_PANDAS,
    TOOLS_IN_TYPESCRIPT
} tool_language;

/* Adds the wire form of the answer to a "tools" call (guests/abi.h). */
void ortet__catalogue_write(buffer *out, const authority *self);

/* Adds a declaration for each tool, with its constraints, and returns their number. */
size_t ortet__catalogue_declare(buffer *out, const authority *self, tool_language language);

/* Adds names, in about `room` bytes at most. If not all fit, they are taken at even steps, so that
 * each part of a long list shows. True if all did. */
bool ortet__catalogue_name(buffer *out, const authority *self, size_t room);

/* The search is called as a tool is. Its name gives way to the host's own tools: it is the first of
 * "search", "search_tools", "search_tools_" and so on that none of them has. */
typedef struct search_name {
    char text[258];
} search_name;
search_name ortet__catalogue_search_name(const authority *self);

/* Adds its declaration in TypeScript. */
void ortet__catalogue_declare_search(buffer *out, const authority *self);

/* Adds the wire form of the answer to a search, or else fills in `why`. `message` is hostile. */
void ortet__catalogue_search(buffer *out, denial *why, const authority *self,
                             const ortet_value *message);

#endif
