/* Images, slots and the pool, against plain copies of memory. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "image/pool.h"
#include "support.h"

enum { UNIT = 65536, GOLDEN_SIZE = 16 * UNIT, MOST_SIZE = 32 * UNIT, KEPT = 12 };

typedef struct fixture {
    pool slots;
    stock supply;
    char golden[GOLDEN_SIZE];
} fixture;

static fixture *new_fixture(const char *method) {
    assert_int_equal(setenv("ORTET_PAGE_TRACKING", method, 1), 0);
    fixture *self = calloc(1, sizeof *self);
    REQUIRE(self, "no memory");
    uint64_t seed = 7;
    for (size_t i = GOLDEN_SIZE / 4; i < GOLDEN_SIZE; i++)
        self->golden[i] = (char)next_random(&seed, 256);
    OK(ortet__image_of_memory(&self->supply.golden, (ortet_span){self->golden, GOLDEN_SIZE}, NULL,
                              ERR));
    ortet__buffer_add(&self->supply.written, &(page_run){70, 5}, sizeof(page_run));
    ortet__pool_init(&self->slots, 2);
    return self;
}

static void free_fixture(fixture *self) {
    ortet__pool_destroy(&self->slots);
    ortet__image_release(self->supply.golden);
    ortet__buffer_free(&self->supply.written);
    ortet__buffer_free(&self->supply.read);
    free(self);
}

static slot *take(fixture *self, image *source, uint64_t tenant) {
    slot *taken = NULL;
    OK(ortet__pool_take(&taken, &self->slots, &self->supply, source, tenant, ERR));
    return taken;
}

static image *capture(fixture *self, slot *live, image *previous, capture_use use) {
    image *captured = NULL;
    OK(ortet__slot_capture(&captured, live, previous, &self->slots.pages, use, SIZE_MAX, ERR));
    return captured;
}

/* Writes by the program, by the kernel, and of the golden bytes again. */
static void scribble(const fixture *self, slot *live, char *model, uint64_t *seed) {
    if (!next_random(seed, 6) && live->size < MOST_SIZE)
        assert_int_equal(ortet__slot_resize(live, live->size + UNIT), 0);
    if (!next_random(seed, 4)) {
        size_t length = next_random(seed, 5 * (uint64_t)UNIT),
               at = next_random(seed, live->size - length);
        int byte = (int)next_random(seed, 3);
        memset(live->memory + at, byte, length);
        memset(model + at, byte, length);
    }
    for (uint64_t left = next_random(seed, 40); left > 0; left--) {
        size_t at = next_random(seed, live->size - 8), page = at / PAGE * PAGE;
        uint64_t way = next_random(seed, 12);
        if (way == 0 && page < GOLDEN_SIZE) {
            memcpy(live->memory + page, self->golden + page, PAGE);
            memcpy(model + page, self->golden + page, PAGE);
        } else if (way == 1) {
            int ends[2];
            assert_int_equal(pipe(ends), 0);
            assert_int_equal(write(ends[1], seed, 8), 8);
            assert_int_equal(read(ends[0], live->memory + at, 8), 8);
            memcpy(model + at, seed, 8);
            assert_false(close(ends[0]) || close(ends[1]));
        } else {
            model[at] = (char)(live->memory[at] = (uint8_t)next_random(seed, 256));
        }
    }
}

static void check_against_full_copies(const char *method) {
    fixture *self = new_fixture(method);
    static char models[KEPT][MOST_SIZE], model[MOST_SIZE];
    image *images[KEPT];
    for (size_t i = 0; i < KEPT; i++) {
        images[i] = image_share(self->supply.golden);
        memset(models[i], 0, MOST_SIZE);
        memcpy(models[i], self->golden, GOLDEN_SIZE);
    }
    uint64_t seed = 1;
    size_t flattened = 0, most_extents = 0;
    for (int round = 0; round < 1200; round++) {
        size_t from = next_random(&seed, KEPT), to = next_random(&seed, KEPT);
        image *current = image_share(ortet__image_cheapest(images[from], SIZE_MAX));
        flattened += current != images[from];
        slot *live = take(self, current, 1 + next_random(&seed, 2));
        assert_int_equal(live->size, images[from]->size);
        REQUIRE(!memcmp(live->memory, models[from], live->size), "round %d differs", round);
        memcpy(model, models[from], MOST_SIZE);
        for (uint64_t left = 1 + next_random(&seed, 2); left > 0; left--) {
            scribble(self, live, model, &seed);
            image *captured = NULL;
            capture_use use = next_random(&seed, 8) ? CAPTURE_TO_KEEP : CAPTURE_TO_MAP;
            size_t spare = next_random(&seed, 4) ? SIZE_MAX : next_random(&seed, MOST_SIZE / 4);
            OK(ortet__slot_capture(&captured, live, current, &self->slots.pages, use, spare, ERR));
            REQUIRE(!memcmp(live->memory, model, live->size), "round %d moved badly", round);
            most_extents = max_u64(most_extents, captured->backing->extents.count);
            ortet__image_release(current);
            current = captured;
        }
        memcpy(models[to], model, MOST_SIZE);
        ortet__image_release(images[to]);
        images[to] = current;
        /* What is left in a slot after its last capture must not show either. */
        scribble(self, live, model, &seed);
        ortet__pool_give(&self->slots, live, next_random(&seed, 4) > 0);
    }
    assert_true(flattened > 0);
    assert_in_range(most_extents, 3, MOST_EXTENTS);
    for (size_t i = 0; i < KEPT; i++)
        ortet__image_release(images[i]);
    free_fixture(self);
}

static void restores_match_full_copies_with_the_best_tracking(void **state) {
    (void)state;
    check_against_full_copies("");
}

static void restores_match_full_copies_with_pagemap(void **state) {
    (void)state;
    check_against_full_copies("pagemap");
}

static void restores_match_full_copies_with_posix_alone(void **state) {
    (void)state;
    check_against_full_copies("posix");
}

static void an_image_holds_only_changed_pages_and_shares_them(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    slot *live = take(self, self->supply.golden, 1);
    live->memory[100 * PAGE] ^= 1;
    ((volatile uint8_t *)live->memory)[101 * PAGE] = live->memory[101 * PAGE];
    image *first = capture(self, live, self->supply.golden, CAPTURE_TO_KEEP);
    live->memory[200 * PAGE] ^= 1;
    image *second = capture(self, live, first, CAPTURE_TO_KEEP);
    assert_int_equal(first->count, 1);
    assert_int_equal(second->count, 2);
    assert_ptr_equal(first->entries[0].page, second->entries[0].page);
    ortet__image_release(first);
    ortet__image_release(second);
    ortet__slot_free(live);
    free_fixture(self);
}

enum { LARGE_SIZE = 3 * LARGE_CHANGE * PAGE };

static void fill_pages(uint8_t *memory, size_t first, size_t end, size_t step, int byte) {
    for (size_t page = first; page < end; page += step)
        memset(memory + page * PAGE, byte, PAGE);
}

static void the_branches_of_a_large_state_share_its_file(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    slot *live = take(self, self->supply.golden, 1);
    assert_int_equal(ortet__slot_resize(live, LARGE_SIZE), 0);
    fill_pages(live->memory, GOLDEN_SIZE / PAGE, LARGE_SIZE / PAGE, 1, 1);
    image *parent = capture(self, live, self->supply.golden, CAPTURE_TO_SHARE);
    assert_int_equal(parent->count, 0);
    fill_pages(live->memory, 1024, 1024 + LARGE_CHANGE, 1, 2);
    image *branch = capture(self, live, parent, CAPTURE_TO_SHARE);
    assert_int_equal(branch->count, 0);
    assert_int_equal(branch->backing->newest->pages, LARGE_CHANGE);
    assert_ptr_equal(ortet__backing_page(branch->backing, 1023),
                     ortet__backing_page(parent->backing, 1023));
    assert_int_equal(*ortet__backing_page(parent->backing, 1024), 1);
    assert_int_equal(*ortet__backing_page(branch->backing, 1024), 2);
    ortet__image_release(parent);
    ortet__image_release(branch);
    ortet__slot_free(live);
    free_fixture(self);
}

static void pages_that_each_run_rewrites_stop_moving_to_files(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    image *current = image_share(self->supply.golden);
    slot *live = take(self, current, 1);
    assert_int_equal(ortet__slot_resize(live, LARGE_SIZE), 0);
    for (int round = 1; round <= 5; round++) {
        fill_pages(live->memory, 1024, 1024 + LARGE_CHANGE, 1, round);
        image *next = capture(self, live, current, CAPTURE_TO_SHARE);
        assert_int_equal(next->count, round <= 3 ? 0 : LARGE_CHANGE);
        assert_int_equal(*cursor_page(&(page_cursor){next, 0}, 1024), round);
        ortet__image_release(current);
        current = next;
    }
    ortet__image_release(current);
    ortet__slot_free(live);
    free_fixture(self);
}

/* A slot gives up its pages before the move is over. */
static void a_move_to_a_new_base_loses_nothing_whichever_call_fails(void **state) {
    (void)state;
    static uint8_t model[LARGE_SIZE];
    fixture *self = new_fixture("");
    memcpy(model, self->golden, GOLDEN_SIZE);
    fill_pages(model, 100, 101, 1, 1);
    fill_pages(model, 1500, LARGE_SIZE / PAGE, 1, 2);
    bool was_hit = true;
    for (long nth = 0; was_hit; nth++) {
        slot *live = take(self, self->supply.golden, 1);
        assert_int_equal(ortet__slot_resize(live, LARGE_SIZE), 0);
        fill_pages(live->memory, 100, 101, 1, 1);
        fill_pages(live->memory, 1500, LARGE_SIZE / PAGE, 1, 2);
        image *captured = NULL;
        planned_fault = (fault_plan){.is_on = true, .left = nth};
        (void)ortet__slot_capture(&captured, live, self->supply.golden, &self->slots.pages,
                                  CAPTURE_TO_SHARE, SIZE_MAX, NULL);
        was_hit = planned_fault.call;
        planned_fault = (fault_plan){0};
        REQUIRE(!memcmp(live->memory, model, LARGE_SIZE), "call %ld spoilt the slot", nth);
        if (captured) {
            memset(live->memory, 3, LARGE_SIZE);
            OK(ortet__slot_load(live, captured, NULL, ERR));
            REQUIRE(!memcmp(live->memory, model, LARGE_SIZE), "call %ld spoilt the image", nth);
        }
        assert_true(was_hit || (nth > 10 && captured && captured->backing->newest));
        ortet__image_release(captured);
        ortet__slot_free(live);
    }
    free_fixture(self);
}

static void a_warm_slot_goes_only_to_its_own_tenant(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    if (ortet__tracker_method(&self->slots.pages) != TRACK_NOTHING) {
        slot *first = take(self, self->supply.golden, 1);
        ortet__pool_give(&self->slots, first, true);
        slot *other = take(self, self->supply.golden, 2),
             *again = take(self, self->supply.golden, 1);
        assert_ptr_not_equal(other, first);
        assert_ptr_equal(again, first);
        ortet__slot_free(other);
        ortet__pool_give(&self->slots, again, true);
        ortet__pool_forget(&self->slots, 1);
    }
    assert_int_equal(self->slots.warm_count, 0);
    free_fixture(self);
}

/* An inherited pagemap descriptor describes the parent, and would show no page as written. */
static void a_forked_child_sees_its_own_written_pages(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    slot *live = take(self, self->supply.golden, 1);
    (void)ortet__tracker_method(&self->slots.pages);
    pid_t child = fork();
    if (child == 0) {
        for (size_t page = 100; page < 150; page++)
            live->memory[page * PAGE] ^= 1;
        image *captured = NULL;
        _exit(ortet__slot_capture(&captured, live, self->supply.golden, &self->slots.pages,
                                  CAPTURE_TO_KEEP, SIZE_MAX, NULL)
                  ? 255
                  : (int)captured->count);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), 50);
    ortet__slot_free(live);
    free_fixture(self);
}

static bool is_idle(pool *slots) {
    lock_take(&slots->guard);
    bool idle = slots->idle;
    lock_release(&slots->guard);
    return idle;
}

static slot *take_again(fixture *self, slot *live, image *source) {
    ortet__pool_give(&self->slots, live, true);
    return take(self, source, 1);
}

/* The writer takes its fault in another thread, and is gone before the slot is scrubbed. */
static void *write_a_page(void *page) {
    *(volatile uint8_t *)page ^= 1;
    return NULL;
}

static void check_writes_after_quiet_rounds(const char *method) {
    fixture *self = new_fixture(method);
    image *golden = self->supply.golden;
    slot *live = take(self, golden, 1);
    for (size_t page = 100; page < 112; page++) {
        /* These rounds take no faults, so they use the list of private pages again. */
        for (int round = 0; round < 4; round++) {
            live->memory[99 * PAGE] ^= 1;
            live = take_again(self, live, golden);
            assert_false(memcmp(live->memory, self->golden, GOLDEN_SIZE));
        }
        uint8_t *target = live->memory + page * PAGE;
        if (page % 3 == 0) {
            (void)write_a_page(target);
        } else if (page % 3 == 1) {
            pthread_t writer;
            assert_false(pthread_create(&writer, NULL, write_a_page, target) ||
                         pthread_join(writer, NULL));
        } else {
            int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
            assert_int_equal(read(zeros, target, PAGE), PAGE);
            assert_false(close(zeros));
        }
        live = take_again(self, live, golden);
        REQUIRE(!memcmp(live->memory, self->golden, GOLDEN_SIZE), "page %zu was missed", page);
    }
    ortet__slot_free(live);
    free_fixture(self);
}

static void a_page_first_written_after_quiet_rounds_is_scrubbed(void **state) {
    (void)state;
    check_writes_after_quiet_rounds("");
    check_writes_after_quiet_rounds("pagemap");
    check_writes_after_quiet_rounds("posix");
}

/* A slot whose last user wrote to all of a large image's own pages. NULL if none can be warm. */
static slot *stale_slot(image **large, fixture *self) {
    if (ortet__tracker_method(&self->slots.pages) == TRACK_NOTHING)
        return NULL;
    slot *live = take(self, self->supply.golden, 1);
    assert_int_equal(ortet__slot_grow(live, LARGE_SIZE), 0);
    fill_pages(live->memory, GOLDEN_SIZE / PAGE, LARGE_SIZE / PAGE, 1, 1);
    *large = capture(self, live, self->supply.golden, CAPTURE_TO_KEEP);
    assert_int_equal((*large)->count, 0);
    fill_pages(live->memory, GOLDEN_SIZE / PAGE, LARGE_SIZE / PAGE, 1, 2);
    return take_again(self, live, *large);
}

static void stale_pages_stay_while_they_are_written_and_then_go(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    image *large = NULL;
    slot *live = stale_slot(&large, self);
    for (int round = 0; live && round < 20; round++) {
        size_t own = ortet__slot_private_between(live, 0, live->size / PAGE, &self->slots.pages);
        if (round <= 10 || round == 19)
            assert_int_equal(own, round <= 10 ? (LARGE_SIZE - GOLDEN_SIZE) / PAGE : 0);
        for (size_t at = GOLDEN_SIZE; at < LARGE_SIZE; at += PAGE) {
            assert_int_equal(live->memory[at], 1);
            if (round < 10)
                live->memory[at] = 3;
        }
        live = take_again(self, live, large);
    }
    ortet__slot_free(live);
    ortet__image_release(large);
    free_fixture(self);
}

static void a_capture_takes_no_stale_page_for_a_change(void **state) {
    (void)state;
    for (int reads = 0; reads < 2; reads++) {
        fixture *self = new_fixture(reads ? "pagemap" : "");
        image *large = NULL;
        slot *live = stale_slot(&large, self);
        if (live) {
            fill_pages(live->memory, 1000, 5000, 400, 4);
            image *branch = capture(self, live, large, CAPTURE_TO_SHARE);
            assert_ptr_equal(branch->backing, large->backing);
            assert_int_equal(branch->count, 10);
            page_cursor at = {branch, 0};
            for (size_t page = GOLDEN_SIZE / PAGE; page < LARGE_SIZE / PAGE; page++) {
                int wanted = page >= 1000 && page < 5000 && page % 400 == 200 ? 4 : 1;
                assert_int_equal(live->memory[page * PAGE], wanted);
                assert_int_equal(*cursor_page(&at, page), wanted);
            }
            ortet__image_release(branch);
        }
        ortet__slot_free(live);
        ortet__image_release(large);
        free_fixture(self);
    }
}

static void check_huge_pages(const char *method) {
    static uint8_t model[LARGE_SIZE];
    fixture *self = new_fixture(method);
    memset(model, 0, LARGE_SIZE);
    memcpy(model, self->golden, GOLDEN_SIZE);
    slot *live = take(self, self->supply.golden, 1);
    assert_int_equal(ortet__slot_grow(live, LARGE_SIZE), 0);
    image *empty = capture(self, live, self->supply.golden, CAPTURE_TO_KEEP);
    for (int is_warm = 0; is_warm < 2; is_warm++) {
        /* All but the first of these take no fault. */
        fill_pages(live->memory, 2048, 2148, 7, 5);
        OK(ortet__slot_load(live, empty, is_warm ? &self->slots.pages : NULL, ERR));
        assert_false(memcmp(live->memory, model, LARGE_SIZE));
    }
    fill_pages(live->memory, 2050, 4000, 50, 6);
    fill_pages(model, 2050, 4000, 50, 6);
    image *written = capture(self, live, empty, CAPTURE_TO_KEEP);
    page_cursor at = {written, 0};
    for (size_t page = 0; page < LARGE_SIZE / PAGE; page++)
        assert_false(memcmp(cursor_page(&at, page), model + page * PAGE, PAGE));
    ortet__image_release(empty);
    ortet__image_release(written);
    ortet__slot_free(live);
    free_fixture(self);
}

static void huge_pages_are_tracked_like_others(void **state) {
    (void)state;
    check_huge_pages("");
    check_huge_pages("pagemap");
    check_huge_pages("posix");
}

static void the_pools_thread_makes_the_whole_copy(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    slot *live = take(self, self->supply.golden, 1);
    fill_pages(live->memory, 0, GOLDEN_SIZE / PAGE, 8, 7);
    fill_pages((uint8_t *)self->golden, 0, GOLDEN_SIZE / PAGE, 8, 7);
    image *scattered = capture(self, live, self->supply.golden, CAPTURE_TO_KEEP), *form = scattered;
    for (int round = 0; form == scattered && round < 1000; round++) {
        live = take_again(self, live, form);
        while (self->slots.thread_generation && !is_idle(&self->slots))
            usleep(100);
        form = ortet__image_cheapest(scattered, SIZE_MAX);
    }
    assert_int_equal(form->count, 0);
    assert_true(form->backing->newest->repeats_golden);
    live = take_again(self, live, form);
    assert_false(memcmp(live->memory, self->golden, GOLDEN_SIZE));
    ortet__slot_free(live);
    ortet__image_release(scattered);
    free_fixture(self);
}

/* Waits for the stock, so that the next tenant gets a slot of it. The first take starts no thread.
 */
static slot *take_stocked(fixture *self, uint64_t tenant) {
    slot *live = take(self, self->supply.golden, tenant);
    while (tenant > 1 && !is_idle(&self->slots))
        usleep(100);
    assert_int_equal(live->size, GOLDEN_SIZE);
    assert_false(memcmp(live->memory, self->golden, GOLDEN_SIZE));
    return live;
}

static void a_wiped_slot_holds_nothing_of_its_last_tenant(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    ortet__buffer_add(&self->supply.read, &(page_run){0, GOLDEN_SIZE / PAGE}, sizeof(page_run));
    uint64_t seed = 5;
    bool has_learned = false;
    int source = open("/dev/urandom", O_RDONLY | O_CLOEXEC), wiped = 0;
    for (uint64_t tenant = 1; tenant <= 600; tenant++) {
        slot *live = take_stocked(self, tenant);
        memset(live->memory + 70 * PAGE, 0xAA, 5 * PAGE);
        uint8_t *stray = live->memory + next_random(&seed, GOLDEN_SIZE);
        uint64_t misdeed = next_random(&seed, 16);
        if (tenant > 300) /* A habit, which the stock can learn. */
            live->memory[9 * PAGE] = 1;
        else if (misdeed == 0)
            ++*stray;
        else if (misdeed == 1)
            assert_int_equal(read(source, stray, 1), 1);
        else if (misdeed == 2)
            assert_int_equal(ortet__slot_resize(live, GOLDEN_SIZE + UNIT), 0);
        has_learned |= tenant > 300 && self->supply.learned_written.length;
        unsigned hits = self->supply.hits;
        ortet__pool_give(&self->slots, live, false);
        wiped += self->supply.hits > hits;
    }
    (void)close(source);
    if (ortet__fault_stamp(&self->slots.pages).faults && sysconf(_SC_PAGESIZE) == PAGE)
        assert_true(wiped > 0 && has_learned);
    free_fixture(self);
}

/* mlockall does this to all the memory of a process. */
static void a_slot_that_was_made_writable_as_it_waited_is_not_wiped(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    slot *live = ortet__stock_prepare(&self->supply, NULL, &self->slots.pages, &self->slots.guard);
    for (volatile uint8_t *at = live->memory; at < live->memory + GOLDEN_SIZE; at += PAGE)
        *at = *at;
    ortet__stock_lend(live, &self->slots.pages);
    live->memory[9 * PAGE]++;
    assert_false(ortet__stock_wipe(live, &self->slots.pages));
    ortet__slot_free(live);
    free_fixture(self);
}

static const stock *watched;

static void assert_not_in_the_stock(uintptr_t block) {
    assert_int_not_equal(block, (uintptr_t)watched->learned_written.data);
    assert_int_not_equal(block, (uintptr_t)watched->learned_read.data);
}

/* The host may fork at any instant, and the child goes on with the stock as it was then. */
static void a_stock_never_points_to_what_it_has_freed(void **state) {
    (void)state;
    fixture *self = new_fixture("");
    watched = &self->supply;
    after_free = assert_not_in_the_stock;
    slot *live = NULL;
    bool has_learned = false;
    for (int i = 0; i < 70; i++) {
        live = ortet__stock_prepare(&self->supply, live, &self->slots.pages, &self->slots.guard);
        has_learned |= self->supply.learned_written.length > 0;
    }
    after_free = NULL;
    if (ortet__tracker_method(&self->slots.pages) != TRACK_NOTHING)
        assert_true(has_learned && !self->supply.learned_written.length);
    ortet__slot_free(live);
    free_fixture(self);
}

/* False if the pool's thread never came to the fault. */
static bool serve_tenants_despite(fault_plan plan) {
    holdings before = current_holdings();
    long hit = threads_that_met_a_fault();
    fixture *self = new_fixture("");
    fault_for_threads = plan;
    for (uint64_t tenant = 1; tenant <= 8; tenant++) {
        slot *live = take_stocked(self, tenant);
        assert_int_equal(ortet__slot_resize(live, GOLDEN_SIZE + tenant % 2 * UNIT), 0);
        memset(live->memory, 0xAA, live->size);
        ortet__pool_give(&self->slots, live, false);
    }
    fault_for_threads = (fault_plan){0};
    free_fixture(self);
    assert_int_equal(current_holdings().blocks, before.blocks);
    assert_int_equal(current_holdings().mapped_bytes, before.mapped_bytes);
    return threads_that_met_a_fault() > hit;
}

static void each_call_of_the_pools_thread_may_fail(void **state) {
    (void)state;
    for (int persists = 0; persists < 2; persists++) {
        long nth = 0;
        while (
            serve_tenants_despite((fault_plan){.is_on = true, .persists = persists, .left = nth}))
            nth++;
        assert_true(nth > 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(restores_match_full_copies_with_the_best_tracking),
        cmocka_unit_test(restores_match_full_copies_with_pagemap),
        cmocka_unit_test(restores_match_full_copies_with_posix_alone),
        cmocka_unit_test(an_image_holds_only_changed_pages_and_shares_them),
        cmocka_unit_test(the_branches_of_a_large_state_share_its_file),
        cmocka_unit_test(pages_that_each_run_rewrites_stop_moving_to_files),
        cmocka_unit_test(a_move_to_a_new_base_loses_nothing_whichever_call_fails),
        cmocka_unit_test(a_warm_slot_goes_only_to_its_own_tenant),
        cmocka_unit_test(a_wiped_slot_holds_nothing_of_its_last_tenant),
        cmocka_unit_test(a_slot_that_was_made_writable_as_it_waited_is_not_wiped),
        cmocka_unit_test(a_stock_never_points_to_what_it_has_freed),
        cmocka_unit_test(a_page_first_written_after_quiet_rounds_is_scrubbed),
        cmocka_unit_test(stale_pages_stay_while_they_are_written_and_then_go),
        cmocka_unit_test(a_capture_takes_no_stale_page_for_a_change),
        cmocka_unit_test(huge_pages_are_tracked_like_others),
        cmocka_unit_test(the_pools_thread_makes_the_whole_copy),
        cmocka_unit_test(each_call_of_the_pools_thread_may_fail),
        cmocka_unit_test(a_forked_child_sees_its_own_written_pages)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
