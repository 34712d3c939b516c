/* Values: JSON, the wire form, and hostile messages. */
#include <math.h>
#include <sha2.h>
#include <zlib.h>

#include "base/hash.h"
#include "base/text.h"
#include "base/value.h"
#include "support.h"

static void json_survives_a_round_trip(void **state) {
    (void)state;
    static const char *const texts[] = {
        "null", "[true,false,0,-1,1.5,1e100,'a\\n\\u0000\xc3\xa9']", "{'a':{'b':[[],{}]},'':1}",
        "[9223372036854775807,-9223372036854775808,9223372036854775808,-9223372036854775809]",
        "[18446744073709551616,-1000000000000000000000000000000000000001]"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ortet_value *value = json(texts[i]);
        assert_json(value, texts[i]);
        ortet_value_free(value);
    }
    ortet_value *big = json("\xef\xbb\xbf[-18446744073709551617]\r\n");
    assert_int_equal(big->as.items->type, ORTET_BIGINT);
    assert_string_equal(big->as.items->as.data, "-10000000000000001");
    ortet_value_free(big);
}

static void json_stands_in_for_forms_that_it_lacks(void **state) {
    (void)state;
    ortet_value items[] = {{ORTET_INT, 0, {.integer = 7}},
                           {ORTET_BYTES, 4, {.data = "\xff\0ab"}},
                           ortet_string("bad \xff"),
                           {ORTET_FLOAT, 0, {.real = NAN}}};
    assert_json(&(ortet_value){ORTET_MAP, 2, {.items = items}},
                "{'7':'/wBhYg==','bad \xef\xbf\xbd':null}");
}

static void bad_json_is_refused_with_the_cause(void **state) {
    (void)state;
    ortet_value *value = NULL;
    assert_fails(ortet_value_from_json(&value, ortet_text("{\n \"a\": x}"), ERR), ORTET_INVALID,
                 "line 2, column 7");
    assert_fails(ortet_value_from_json(&value, ortet_text("[{\"a\":1,\"b\":2,\"a\":3}]"), ERR),
                 ORTET_INVALID, "\"a\" appears twice");
    assert_fails(ortet_value_from_json(&value, ortet_text("1e999"), ERR), ORTET_INVALID,
                 "too large");
    enum { DEPTH = 100000 };
    static char deep[2 * DEPTH];
    memset(deep, '[', DEPTH);
    memset(deep + DEPTH, ']', DEPTH);
    assert_fails(ortet_value_from_json(&value, (ortet_span){deep, sizeof deep}, ERR), ORTET_LIMIT,
                 "nests deeper");
    assert_null(value);
}

static void one_bound_on_digits_holds_for_reading_and_writing(void **state) {
    (void)state;
    enum { MOST = 20000 };
    static char text[MOST + 3] = "-";
    memset(text + 1, '9', MOST);
    for (size_t start = 0; start < 2; start++) {
        ortet_value *longest = json(text + start);
        assert_json(longest, text + start);
        ortet_value_free(longest);
    }
    text[MOST + 1] = '9';
    assert_fails(ortet_value_from_json(&(ortet_value *){NULL}, ortet_text(text + 1), ERR),
                 ORTET_LIMIT, "at most 20000 digits");
    /* With this many hex digits, it has 20,001 decimal ones. */
    text[1 + 16610] = 0;
    ortet_value longer = {ORTET_BIGINT, 16610, {.data = text + 1}};
    assert_fails(ortet_value_to_json(&(ortet_buffer){0}, &longer, ERR), ORTET_LIMIT,
                 "at most 20000 digits");
}

static void a_callers_value_is_checked(void **state) {
    (void)state;
    ortet_value loop = {ORTET_LIST, 1, {.items = &loop}}, list = {ORTET_LIST, 0, {0}};
    ortet_value pair[] = {list, list};
    const struct {
        ortet_value value;
        const char *cause;
    } cases[] = {{loop, "nests deeper"},
                 {{ORTET_STRING, 3, {.data = NULL}}, "NULL"},
                 {{ORTET_STRING, 2, {.data = "\xc0\x80"}}, "not UTF-8"},
                 {{ORTET_BIGINT, 2, {.data = "ff"}}, "big integer"},
                 {{ORTET_BIGINT, 17, {.data = "-8000000000000000"}}, "big integer"},
                 {{ORTET_MAP, 1, {.items = pair}}, "as a key"},
                 {{ORTET_BYTES, UINT32_MAX, {.data = ""}}, "larger than"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ortet_value *copy = NULL;
        assert_int_not_equal(ortet__value_copy(&copy, &cases[i].value, "it", ERR), ORTET_OK);
        assert_contains(last_error.message, cases[i].cause);
    }
}

static void a_mutated_message_is_refused_or_reads_back_the_same(void **state) {
    (void)state;
    ortet_value *value = json("{'a':[1,2.5,'text',null,true,{'b':[[]]}],'big':1e0,"
                              "'c':36893488147419103232}");
    buffer message = {0};
    OK(ortet__wire_value(&message, value, "it", ERR));
    uint64_t seed = 1;
    size_t accepted = 0, refused = 0;
    for (int round = 0; round < 20000; round++) {
        size_t length = message.length - next_random(&seed, 8) / 7 * next_random(&seed, 20);
        char *mutant = malloc(length);
        REQUIRE(mutant, "no memory");
        memcpy(mutant, message.data, length);
        for (uint64_t left = 1 + next_random(&seed, 2); left > 0; left--)
            mutant[next_random(&seed, length)] = "\0\1\2\xffLMSBGIN"[next_random(&seed, 11)];
        ortet_value *read = NULL;
        if (ortet__wire_read(&read, (ortet_span){mutant, length}, NULL)) {
            refused++;
        } else {
            buffer again = {0};
            OK(ortet__wire_value(&again, read, "it", ERR));
            assert_int_equal(ortet__span_compare(buffer_span(&again), (ortet_span){mutant, length}),
                             0);
            ortet__buffer_free(&again);
            accepted++;
        }
        ortet_value_free(read);
        free(mutant);
    }
    assert_true(accepted > 100 && refused > 100);
    ortet__buffer_free(&message);
    ortet_value_free(value);
}

static void option_structs_may_be_shorter_or_longer(void **state) {
    (void)state;
    struct {
        size_t size, known, unknown;
    } theirs = {sizeof theirs, 5, 0};
    size_t ours[2];
    OK(ortet__read_options(ours, sizeof ours, &theirs, "it", ERR));
    assert_int_equal(ours[1], 5);
    theirs.unknown = 1;
    assert_fails(ortet__read_options(ours, sizeof ours, &theirs, "it", ERR), ORTET_INVALID,
                 "does not know");
    theirs.size = sizeof(size_t);
    OK(ortet__read_options(ours, sizeof ours, &theirs, "it", ERR));
    assert_int_equal(ours[1], 0);
    theirs.size = 0;
    assert_fails(ortet__read_options(ours, sizeof ours, &theirs, "it", ERR), ORTET_INVALID,
                 "sizeof");
}

static void sha256_gives_the_standards_example(void **state) {
    (void)state;
    ortet_span parts[] = {ortet_text("a"), ortet_text("bc")};
    assert_string_equal(ortet__digest_text(ortet__sha256(parts, 2)).text,
                        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

static void sha256_blocks_agree_with_the_portable_code(void **state) {
    (void)state;
    uint8_t data[1 + 9 * SHA256_BLOCK_LENGTH];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)next_random(&seed, 256);
    uint32_t ours[8] = {1, 2, 3, 4, 5, 6, 7, 8}, theirs[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (size_t count = 0; count <= 9; count++) {
        ortet__sha256_blocks(ours, data + 1, count);
        for (size_t i = 0; i < count; i++)
            SHA256Transform(theirs, data + 1 + i * SHA256_BLOCK_LENGTH);
        assert_memory_equal(ours, theirs, sizeof ours);
    }
}

static void crc32_agrees_with_zlib(void **state) {
    (void)state;
    uint8_t data[1 + 700];
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (uint8_t)next_random(&seed, 256);
    uint32_t ours = 0;
    uLong theirs = 0;
    for (size_t length = 0; length < sizeof data; length++) {
        ours = ortet__crc32(ours, (ortet_span){(const char *)data + 1, length});
        theirs = crc32_z(theirs, data + 1, length);
        assert_int_equal(ours, theirs);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_survives_a_round_trip),
        cmocka_unit_test(json_stands_in_for_forms_that_it_lacks),
        cmocka_unit_test(bad_json_is_refused_with_the_cause),
        cmocka_unit_test(one_bound_on_digits_holds_for_reading_and_writing),
        cmocka_unit_test(a_callers_value_is_checked),
        cmocka_unit_test(a_mutated_message_is_refused_or_reads_back_the_same),
        cmocka_unit_test(option_structs_may_be_shorter_or_longer),
        cmocka_unit_test(crc32_agrees_with_zlib),
        cmocka_unit_test(sha256_blocks_agree_with_the_portable_code),
        cmocka_unit_test(sha256_gives_the_standards_example)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
