/* qsort as a merge sort. glibc's is one, so programs have come to show equal items in order. */
#include <stdlib.h>
#include <string.h>

typedef struct order {
    size_t size;
    int (*compare)(const void *, const void *, void *);
    void *context;
} order;

static void merge_sort(char *items, size_t count, char *spare, const order *by) {
    if (count < 2)
        return;
    char *middle = items + count / 2 * by->size, *end = items + count * by->size;
    merge_sort(items, count / 2, spare, by);
    merge_sort(middle, count - count / 2, spare, by);
    char *left = items, *right = middle, *to = spare;
    for (; left < middle && right < end; to += by->size) {
        char **first = by->compare(left, right, by->context) <= 0 ? &left : &right;
        memcpy(to, *first, by->size);
        *first += by->size;
    }
    memcpy(to, left, middle - left);
    memcpy(items, spare, right - items);
}

/* musl's smoothsort, which needs no memory. */
void __sort_in_place(void *, size_t, size_t, int (*)(const void *, const void *, void *), void *);

void __qsort_r(void *items, size_t count, size_t size,
               int (*compare)(const void *, const void *, void *), void *context) {
    char *spare = count > 1 ? malloc(count * size) : NULL;
    if (spare)
        merge_sort(items, count, spare, &(order){size, compare, context});
    else if (count > 1)
        __sort_in_place(items, count, size, compare, context);
    free(spare);
}
weak_alias(__qsort_r, qsort_r);
