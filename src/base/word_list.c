#include "base/word_list.h"

#include <stdlib.h>

#include "base/text.h"

size_t ortet__word_count(const buffer *list) {
    size_t count = 0;
    EACH_WORD (word, list)
        count++;
    return count;
}

void ortet__sort_words(buffer *list, bool as_prefixes) {
    buffer index = {0}, sorted = {0};
    EACH_WORD (name, list)
        ortet__buffer_add(&index, (const void *)&name, sizeof name);
    const char **names = (const char **)(void *)index.data, *kept = NULL;
    size_t count = index.failed ? 0 : index.length / sizeof *names;
    if (count)
        qsort((void *)names, count, sizeof *names, ortet__compare_strings);
    for (size_t i = 0; i < count; i++)
        if (!kept || !(as_prefixes ? starts_with(names[i], kept) : !strcmp(names[i], kept)))
            buffer_add_word(&sorted, kept = names[i]);
    sorted.failed |= FREE_BUFFERS(&index, list);
    *list = sorted;
}
