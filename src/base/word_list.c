#include "base/word_list.h"

#include "base/text.h"
#include "base/value.h"

size_t ortet__word_count(const buffer *list) {
    size_t count = 0;
    EACH_WORD (word, list)
        count++;
    return count;
}

void ortet__wire_words(buffer *out, const buffer *list) {
    ortet__wire_head(out, ORTET_WIRE_LIST, ortet__word_count(list));
    EACH_WORD (word, list)
        ortet__wire_string(out, word);
    out->failed |= list->failed;
}

void ortet__sort_words(buffer *list, bool as_prefixes) {
    buffer index = {0}, sorted = {0};
    EACH_WORD (name, list)
        ortet__buffer_add(&index, (const void *)&name, sizeof name);
    ortet__buffer_sort(&index, sizeof(char *), ortet__compare_strings);
    const char *kept = NULL;
    EACH_ITEM (const char *, name, &index)
        if (!kept || !(as_prefixes ? starts_with(*name, kept) : !strcmp(*name, kept)))
            buffer_add_word(&sorted, kept = *name);
    sorted.failed |= FREE_BUFFERS(&index, list);
    *list = sorted;
}
