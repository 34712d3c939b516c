/* Which tools a few words most likely mean. */
#ifndef ORTET_POLICY_RANKING_H
#define ORTET_POLICY_RANKING_H

#include "policy/grants.h"

enum { MOST_QUERY_BYTES = 1000 };

typedef struct ranked_tool {
    const granted_tool *tool;
    double score;
} ranked_tool;

/* Puts the best first, and leaves in `*count` only those that match. A query with no word matches
 * all, in their order. False for lack of memory. */
bool ortet__rank_tools(ranked_tool *tools, size_t *count, ortet_span query);

#endif
