/* Sorting that asks a comparator the same questions as V8 does, in the same order. One that never
 * returns 0 contradicts itself on ties, and then the result depends on those questions.
 *
 * Arrays use Timsort, and typed arrays a plain merge sort. A comparator that has thrown answers 0
 * from then on, so a sort always ends with each item in some place. */

#define GALLOP_WINS 7

typedef struct sorted_run {
    ValueSlot *items;
    int count;
} sorted_run;

typedef struct timsort {
    struct array_sort_context *order;
    ValueSlot *spare; /* for the shorter run of a merge */
    int sign;         /* that of a comparator which only subtracts, or 0 */
    int gallop_after;
    int run_count;
    sorted_run runs[48]; /* their lengths grow at least as Fibonacci's numbers do */
} timsort;

static inline bool is_less(timsort *sort, const ValueSlot *a, const ValueSlot *b) {
    double x, y;
    if (sort->sign && js_arith_to_float64(a->val, &x) && js_arith_to_float64(b->val, &y))
        return (x - y) * sort->sign < 0;
    return js_array_cmp_generic(a, b, sort->order) < 0;
}

static bool precedes(timsort *sort, const ValueSlot *item, const ValueSlot *key, bool wins_ties) {
    return wins_ties ? !is_less(sort, key, item) : is_less(sort, item, key);
}

static int bisect(timsort *sort, const ValueSlot *items, int low, int high, const ValueSlot *key,
                  bool wins_ties) {
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (precedes(sort, &items[middle], key, wins_ties))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* How many items precede `key`. The search takes doubling strides from one end of the run. */
static int gallop(timsort *sort, sorted_run run, const ValueSlot *key, bool wins_ties, bool up) {
    int passed = 0, reach = 0;
    while (reach < run.count &&
           precedes(sort, &run.items[up ? reach : run.count - 1 - reach], key, wins_ties) == up) {
        passed = reach + 1;
        reach = 2 * reach + 1;
    }
    reach = min_int(reach, run.count);
    return up ? bisect(sort, run.items, passed, reach, key, wins_ties)
              : bisect(sort, run.items, run.count - reach, run.count - passed, key, wins_ties);
}

/* A merge fills `gap` from its start if `up`, and else from its end. */
typedef struct merge {
    sorted_run sides[2], gap;
    bool up;
} merge;

static ValueSlot *next_of(const merge *m, int side) {
    return &m->sides[side].items[m->up ? 0 : m->sides[side].count - 1];
}

/* Returns whether there is more to compare. The far end of the shorter run is known to be last. */
ALWAYS_INLINE bool take_items(merge *m, int side, int count) {
    sorted_run *from = &m->sides[side];
    from->count -= count;
    m->gap.count -= count;
    if (m->up) {
        memmove(m->gap.items, from->items, count * sizeof(ValueSlot));
        m->gap.items += count;
        from->items += count;
    } else {
        memmove(m->gap.items + m->gap.count, from->items + from->count, count * sizeof(ValueSlot));
    }
    return m->sides[m->up].count > 0 && m->sides[!m->up].count > 1;
}

/* Takes one item at a time until a side keeps winning, and then gallops while that pays. */
static void interleave(timsort *sort, merge *m) {
    for (;;) {
        int wins[2] = {0, 0};
        while (max_int(wins[0], wins[1]) < sort->gallop_after) {
            int side = is_less(sort, next_of(m, 1), next_of(m, 0)) == m->up;
            wins[side]++;
            wins[!side] = 0;
            if (!take_items(m, side, 1))
                return;
        }
        sort->gallop_after++;
        do {
            sort->gallop_after = max_int(1, sort->gallop_after - 1);
            for (int side = 0; side < 2; side++) {
                int before = gallop(sort, m->sides[side], next_of(m, !side), side == 0, m->up);
                wins[side] = m->up ? before : m->sides[side].count - before;
                if (!take_items(m, side, wins[side]) || !take_items(m, !side, 1))
                    return;
            }
        } while (max_int(wins[0], wins[1]) >= GALLOP_WINS);
        sort->gallop_after++;
    }
}

/* Merges the run at `index` with the next. */
static void merge_runs(timsort *sort, int index) {
    sorted_run a = sort->runs[index], b = sort->runs[index + 1];
    sort->runs[index].count += b.count;
    sort->runs[index + 1] = sort->runs[--sort->run_count];
    int in_place = gallop(sort, a, b.items, true, true);
    a = (sorted_run){a.items + in_place, a.count - in_place};
    if (a.count == 0 || (b.count = gallop(sort, b, b.items - 1, false, false)) == 0)
        return;
    merge m = {{a, b}, {a.items, a.count + b.count}, a.count <= b.count};
    sorted_run *shorter = &m.sides[!m.up];
    shorter->items = memcpy(sort->spare, shorter->items, shorter->count * sizeof(ValueSlot));
    if (take_items(&m, m.up, 1))
        interleave(sort, &m);
    take_items(&m, m.up, m.sides[m.up].count);
    take_items(&m, !m.up, shorter->count);
}

static bool is_balanced(const sorted_run *runs, int at) {
    return at < 2 || runs[at - 2].count > runs[at - 1].count + runs[at].count;
}

static void collapse_runs(timsort *sort, bool all) {
    const sorted_run *runs = sort->runs;
    while (sort->run_count > 1) {
        int at = sort->run_count - 2;
        if (all || !is_balanced(runs, at + 1) || !is_balanced(runs, at))
            at -= at > 0 && runs[at - 1].count < runs[at + 1].count;
        else if (runs[at].count > runs[at + 1].count)
            return;
        merge_runs(sort, at);
    }
}

/* Sorts the first `least` items, or as many more as are in order already. Returns their number. */
static int make_run(timsort *sort, ValueSlot *items, int count, int least) {
    int length = min_int(count, 2);
    bool falls = count > 1 && is_less(sort, &items[1], &items[0]);
    while (length < count && is_less(sort, &items[length], &items[length - 1]) == falls)
        length++;
    for (int low = 0, high = length - 1; falls && low < high; low++, high--) {
        ValueSlot item = items[low];
        items[low] = items[high];
        items[high] = item;
    }
    for (; length < min_int(least, count); length++) {
        int place = bisect(sort, items, 0, length, &items[length], true);
        ValueSlot item = items[length];
        memmove(&items[place + 1], &items[place], (length - place) * sizeof item);
        items[place] = item;
    }
    return length;
}

static void sort_slots(ValueSlot *items, int count, struct array_sort_context *order) {
    timsort sort = {
        .order = order, .sign = sign_of_subtraction(order->method), .gallop_after = GALLOP_WINS};
    int least = count, has_remainder = 0;
    for (; least >= 64; least /= 2)
        has_remainder |= least & 1;
    if (least < count && !(sort.spare = js_malloc(order->ctx, count / 2 * sizeof *items))) {
        order->exception = 1;
        return;
    }
    for (int done = 0; done < count;) {
        int length = make_run(&sort, items + done, count - done, least + has_remainder);
        sort.runs[sort.run_count++] = (sorted_run){items + done, length};
        done += length;
        collapse_runs(&sort, false);
    }
    collapse_runs(&sort, true);
    js_free(order->ctx, sort.spare);
}

/* Both arrays hold the same items at first. `out` gets them in order. */
static void merge_sort(uint32_t *out, uint32_t *spare, uint32_t count,
                       struct TA_sort_context *order) {
    if (count < 2)
        return;
    uint32_t middle = count / 2, left = 0, right = middle;
    merge_sort(spare, out, middle, order);
    merge_sort(spare + middle, out + middle, count - middle, order);
    for (uint32_t i = 0; i < count; i++) {
        bool takes_left =
            right == count ||
            (left < middle && js_TA_cmp_generic(&spare[left], &spare[right], order) <= 0);
        out[i] = spare[takes_left ? left++ : right++];
    }
}

static void sort_indices(uint32_t *indices, uint32_t count, struct TA_sort_context *order) {
    uint32_t *spare = js_malloc(order->ctx, count * sizeof *spare);
    if (spare)
        merge_sort(indices, memcpy(spare, indices, count * sizeof *spare), count, order);
    else
        order->exception = 1;
    js_free(order->ctx, spare);
}
