/* Drives a fuzz target without libFuzzer: through its seeds, what was once found, and a fixed
 * series of mutants. */
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "harness.h"

enum { ROUNDS = 1000, MOST_SECONDS = 120 };

static const char *target;
static uint64_t randomness = 1;

/* A hang is a failure too. */
static bool accepts(const buffer *input) {
    (void)alarm(MOST_SECONDS);
    bool accepted = fuzz_one(buffer_span(input));
    (void)alarm(0);
    return accepted;
}

static void the_seeds_are_accepted(void **state) {
    (void)state;
    double usual = patience;
    patience = 30;
    for (size_t i = 0; i < seed_count; i++)
        REQUIRE(accepts(&seeds[i]), "seed %zu is refused: %s", i, last_error.message);
    patience = usual;
}

static void what_was_found_stays_fixed(void **state) {
    (void)state;
    char pattern[4096];
    glob_t found = {0};
    (void)snprintf(pattern, sizeof pattern, "%s/tests/fuzz/findings/%s-*", TEST_SOURCE, target);
    int failure = glob(pattern, 0, NULL, &found);
    REQUIRE(!failure || failure == GLOB_NOMATCH, "cannot list %s", pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        buffer input = read_host_file(found.gl_pathv[i]);
        print_message("%s\n", found.gl_pathv[i]);
        (void)accepts(&input);
        ortet__buffer_free(&input);
    }
    globfree(&found);
}

static size_t mutate_bytes(uint8_t *data, size_t size, size_t most) {
    static const uint64_t edges[] = {0,         1,          255,       4096,      65536,
                                     INT32_MAX, UINT32_MAX, INT64_MAX, UINT64_MAX};
    if (!size)
        return 0;
    size_t at = next_random(&randomness, size), width = (size_t)1 << next_random(&randomness, 4);
    width = width < size - at ? width : size - at;
    uint64_t choice = next_random(&randomness, 8);
    if (choice < 3) {
        data[at] ^= (uint8_t)(1 << next_random(&randomness, 8));
    } else if (choice < 6) {
        memcpy(data + at, &edges[next_random(&randomness, COUNT_OF(edges))], width);
    } else if (choice == 6 && size + width <= most) {
        memmove(data + at + width, data + at, size - at);
        return size + width;
    } else {
        memmove(data + at, data + at + width, size - at - width);
        return size - width;
    }
    return size;
}

static void changed_files_are_refused_or_are_fit_to_use(void **state) {
    (void)state;
    size_t accepted = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        const buffer *donor = &seeds[next_random(&randomness, seed_count)];
        buffer mutant = mutant_of(buffer_span(&seeds[round % seed_count]), buffer_span(donor),
                                  mutate_bytes, &randomness);
        accepted += accepts(&mutant);
        ortet__buffer_free(&mutant);
    }
    print_message("%zu of %d were accepted\n", accepted, ROUNDS);
    /* A fuzzer whose inputs all pass, or are all refused at the door, tests nothing. */
    assert_in_range(accepted, ROUNDS / 50, ROUNDS - ROUNDS / 50);
}

static int set_up(void **state) {
    (void)state;
    fuzz_set_up();
    return 0;
}

int main(int count, char **arguments) {
    (void)count;
    target = strrchr(arguments[0], '_') + 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seeds_are_accepted), cmocka_unit_test(what_was_found_stays_fixed),
        cmocka_unit_test(changed_files_are_refused_or_are_fit_to_use)};
    return cmocka_run_group_tests(tests, set_up, NULL);
}
