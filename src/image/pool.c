#include "image/pool.h"

#include "base/clock.h"

/* An idle slot keeps its private pages and its backing's files. So past this much memory beyond the
 * golden image, one is kept only while it is warm. One with more than the second of its own is
 * heavy: only the newest such is kept, and none with more than the third. */
#define MOST_SPENT_GROWTH ((size_t)16 << 20)
#define MOST_IDLE_GROWTH ((size_t)64 << 20)
#define MOST_HEAVY_GROWTH ((size_t)128 << 20)

/* The thread's own faults keep any slot from being wiped, which in turn keeps the thread busy. So
 * it leaves a stock alone while slots come back wiped, and now and then to see whether they would.
 */
enum { CALM_TAKES = 3, RECYCLED_BETWEEN_CALMS = 16 };

static size_t growth_of(const slot *used) {
    return used->size - backing_golden_length(used->backing);
}

static void push(slot **list, size_t *count, slot *item) {
    item->next = *list;
    *list = item;
    ++*count;
}

static slot *pop(slot **link, size_t *count) {
    slot *item = *link;
    if (item) {
        *link = item->next;
        --*count;
    }
    return item;
}

static void free_list(slot *list) {
    while (list) {
        slot *next = list->next;
        ortet__slot_free(list);
        list = next;
    }
}

static stock *neediest(const pool *self) {
    stock *chosen = NULL;
    for (stock *each = self->stocks; each; each = each->next)
        if (!each->calm && each->ready_count < (chosen ? chosen->ready_count : self->target))
            chosen = each;
    return chosen;
}

/* With the lock held, which it lets go meanwhile. */
static void copy_whole(pool *self) {
    image *source = self->to_copy;
    self->to_copy = NULL;
    lock_release(&self->guard);
    ortet__image_copy_whole(source);
    ortet__image_release(source);
    lock_take(&self->guard);
}

static void *refill(void *argument) {
    pool *self = argument;
    bool stuck = false;
    lock_take(&self->guard);
    while (!self->closing) {
        if (self->to_copy) {
            copy_whole(self);
            continue;
        }
        stock *supply = stuck ? NULL : neediest(self);
        slot *item = pop(&self->spent, &self->spent_count);
        if (!supply && !item) {
            self->idle = true;
            ortet__lock_wait(&self->guard, NEVER);
            stuck = false;
            continue;
        }
        bool is_recycled = supply && item;
        lock_release(&self->guard);
        if (supply)
            item = ortet__stock_prepare(supply, item, &self->pages, &self->guard);
        else
            ortet__slot_free(item);
        lock_take(&self->guard);
        if (supply && item)
            push(&supply->ready, &supply->ready_count, item);
        if (is_recycled && ++supply->recycled % RECYCLED_BETWEEN_CALMS == 0)
            supply->calm = CALM_TAKES;
        stuck |= !item;
    }
    lock_release(&self->guard);
    return NULL;
}

static bool has_thread(const pool *self) {
    return self->thread_generation == ortet__generation();
}

/* With the lock held. Without a thread the pool still works, only more slowly. */
static void wake_thread(pool *self) {
    if (!has_thread(self)) {
        self->idle = false;
        if (!ortet__thread_start(&self->thread, refill, self))
            self->thread_generation = ortet__generation();
    } else if (self->idle) {
        self->idle = false;
        lock_wake(&self->guard);
    }
}

/* Drops the warm slots that are of this tenant, or on this backing, or heavy. */
static void drop_warm(pool *self, uint64_t tenant, const image_backing *backing, bool heavy) {
    slot *doomed = NULL;
    size_t count = 0;
    lock_take(&self->guard);
    for (slot **link = &self->warm; *link;) {
        if ((*link)->tenant == tenant || (*link)->backing == backing ||
            (heavy && (*link)->is_heavy))
            push(&doomed, &count, pop(link, &self->warm_count));
        else
            link = &(*link)->next;
    }
    lock_release(&self->guard);
    free_list(doomed);
}

static void drop_slots(backing_keeper *keeper, const image_backing *unused) {
    drop_warm((pool *)keeper, 0, unused, false);
}

void ortet__pool_init(pool *self, size_t target) {
    *self = (pool){.keeper = {drop_slots}, .target = target};
    ortet__lock_init(&self->guard);
    ortet__tracker_init(&self->pages);
}

void ortet__pool_destroy(pool *self) {
    lock_take(&self->guard);
    self->closing = true;
    lock_wake(&self->guard);
    lock_release(&self->guard);
    if (has_thread(self))
        (void)pthread_join(self->thread, NULL);
    ortet__image_release(self->to_copy);
    for (stock *each = self->stocks; each; each = each->next) {
        free_list(each->ready);
        FREE_BUFFERS(&each->learned_written, &each->learned_read);
    }
    free_list(self->warm);
    free_list(self->spent);
    ortet__tracker_destroy(&self->pages);
    ortet__lock_destroy(&self->guard);
}

static slot *take_warm(pool *self, const image *source, uint64_t tenant) {
    for (slot **link = &self->warm; *link; link = &(*link)->next)
        if ((*link)->tenant == tenant && (*link)->backing == source->backing)
            return pop(link, &self->warm_count);
    return NULL;
}

static slot *take_ready(pool *self, stock *supply) {
    /* A program that makes one sandbox and ends has no use for a stock. */
    if (++supply->requests == 1)
        return NULL;
    if (supply->requests == 2) {
        supply->next = self->stocks;
        self->stocks = supply;
    }
    slot *item = pop(&supply->ready, &supply->ready_count);
    supply->calm = item && supply->calm ? supply->calm - 1 : 0;
    /* Waking a thread is dear, so it refills in batches. */
    if (!supply->calm && supply->ready_count <= self->target / 2)
        wake_thread(self);
    return item;
}

static void ask_for_copy(pool *self, image *source) {
    lock_take(&self->guard);
    wake_thread(self);
    if (has_thread(self) && !self->to_copy)
        self->to_copy = image_share(source);
    lock_release(&self->guard);
}

ortet_status ortet__pool_take(slot **out, pool *self, stock *supply, image *source, uint64_t tenant,
                              ortet_error *err) {
    bool stocked = self->target && supply && source->backing == supply->golden->backing;
    lock_take(&self->guard);
    slot *item = take_warm(self, source, tenant);
    if (!item && stocked)
        item = take_ready(self, supply);
    bool ready = item && item->tenant != tenant, warm = item && !ready;
    if (!item)
        item = pop(&self->spent, &self->spent_count);
    lock_release(&self->guard);

    ortet_status status = item ? ORTET_OK : ortet__slot_new(&item, err);
    if (ready)
        ortet__stock_lend(item, &self->pages);
    if (!status && ready)
        status = ortet__slot_overlay(item, source, err);
    else if (!status)
        status = ortet__slot_load(item, source, warm ? &self->pages : NULL, err);
    if (status) {
        ortet__slot_free(item);
        item = NULL;
    } else {
        item->tenant = tenant;
        if (self->target && ortet__image_spend_on_copy(source))
            ask_for_copy(self, source);
    }
    *out = item;
    return status;
}

/* With the lock held. Returns the slot if the caller is to free it. */
static slot *retire(pool *self, slot *used) {
    used->tenant = 0;
    if (!has_thread(self) || self->spent_count >= self->target ||
        growth_of(used) > MOST_SPENT_GROWTH)
        return used;
    push(&self->spent, &self->spent_count, used);
    if (self->spent_count > self->target / 2)
        wake_thread(self);
    return NULL;
}

static bool is_worth_keeping(pool *self, slot *used, bool keep_warm) {
    if (!self->target || !used->backing)
        return false;
    used->is_heavy = false;
    if (growth_of(used) <= MOST_IDLE_GROWTH)
        return true;
    size_t end = used->size / PAGE;
    size_t own = keep_warm ? ortet__slot_private_between(used, 0, end, &self->pages) : SIZE_MAX;
    used->is_heavy = own > MOST_IDLE_GROWTH / PAGE;
    return own <= MOST_HEAVY_GROWTH / PAGE;
}

/* A stock may so have twice its target, which the thread could have filled meanwhile. */
static bool restock(pool *self, slot *used) {
    if (!ortet__stock_wipe(used, &self->pages))
        return false;
    stock *supply = used->lender;
    used->tenant = 0;
    lock_take(&self->guard);
    supply->calm = CALM_TAKES;
    bool has_room = supply->ready_count < 2 * self->target;
    if (has_room)
        push(&supply->ready, &supply->ready_count, used);
    lock_release(&self->guard);
    return has_room;
}

void ortet__pool_give(pool *self, slot *used, bool keep_warm) {
    if (!keep_warm && restock(self, used))
        return;
    if (is_worth_keeping(self, used, keep_warm)) {
        if (used->is_heavy)
            drop_warm(self, 0, NULL, true);
        keep_warm = keep_warm && ortet__tracker_method(&self->pages) != TRACK_NOTHING;
        lock_take(&self->guard);
        if (keep_warm) {
            used->backing->keeper = &self->keeper;
            push(&self->warm, &self->warm_count, used);
            used = NULL;
        }
        if (self->warm_count > 2 * self->target) {
            slot **oldest = &self->warm;
            while ((*oldest)->next)
                oldest = &(*oldest)->next;
            used = pop(oldest, &self->warm_count);
        }
        if (used)
            used = retire(self, used);
        lock_release(&self->guard);
    }
    ortet__slot_free(used);
}

void ortet__pool_forget(pool *self, uint64_t tenant) {
    drop_warm(self, tenant, NULL, false);
}
