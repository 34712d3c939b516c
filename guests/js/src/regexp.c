/* QuickJS's regular expressions, with one more instruction. tuning.py connects the two.
 *
 * libregexp saves a state for each character that a loop takes, and tries a pattern at each place.
 * `repeat` is a loop over one character, which saves one state in all. It stops only before a
 * character with which the rest of the pattern can start. The search for a match is such a loop. */
#include <stdbool.h>
#include <stdint.h>

typedef struct byte_set {
    uint8_t bits[32];
} byte_set;

/* The instruction that matches one character comes next. The sets tell of those below 256. */
typedef struct __attribute__((packed)) repeat {
    uint8_t opcode, is_lazy;
    uint32_t least, most, length; /* the last is that of both instructions */
    byte_set members, followers;
} repeat;

#include "attention.h"

static bool emit_repeat(void *parser, int atom, int least, int most, bool is_greedy);
static void find_followers(uint8_t *code, const uint8_t *end, bool is_unicode);
static inline const uint8_t *start_repeat(void *run, const repeat *loop, const uint8_t *at,
                                          const uint8_t **earliest);
static inline const uint8_t *retry_repeat(void *run, const repeat *loop, const uint8_t *at,
                                          const uint8_t *earliest);

#include "libregexp.c" /* NOLINT(bugprone-suspicious-include) */

enum { FOLLOWED_STEPS = 100 }; /* after so many instructions, any character may follow */

static inline bool has_byte(const byte_set *set, uint32_t c) {
    return set->bits[c / 8] >> c % 8 & 1;
}

static void add_bytes(byte_set *set, uint32_t first, uint32_t last) {
    for (uint32_t c = first; c <= last && c < 256; c++)
        set->bits[c / 8] |= 1 << c % 8;
}

/* ---- Instructions that match one character. */

static bool is_atom(int op) {
    return (op >= REOP_char && op <= REOP_not_space) || (op >= REOP_range && op <= REOP_range32_i);
}

static int length_of(const uint8_t *pc) {
    int length = reopcode_info[*pc].size;
    if (*pc >= REOP_range && *pc <= REOP_range32_i)
        return length + (int)get_u16(pc + 1) * (*pc >= REOP_range32 ? 8 : 4);
    if (*pc >= REOP_back_reference && *pc <= REOP_backward_back_reference_i)
        return length + pc[1];
    return length;
}

/* The ends of a class's ranges, in rising order. */
static uint32_t bound_of(const uint8_t *class, uint32_t index) {
    if (*class >= REOP_range32)
        return get_u32(class + 3 + 4 * index);
    uint32_t bound = get_u16(class + 3 + 2 * index);
    return bound == UINT16_MAX && index % 2 ? UINT32_MAX : bound;
}

static bool is_in_class(const uint8_t *class, uint32_t c) {
    uint32_t low = 0, high = get_u16(class + 1);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (c < bound_of(class, 2 * middle))
            high = middle;
        else if (c > bound_of(class, 2 * middle + 1))
            low = middle + 1;
        else
            return true;
    }
    return false;
}

static bool atom_matches(const uint8_t *atom, uint32_t c, bool is_unicode) {
    int op = *atom;
    if (op == REOP_char_i || op == REOP_char32_i || op == REOP_range_i || op == REOP_range32_i)
        c = lre_canonicalize(c, is_unicode);
    if (op >= REOP_range)
        return is_in_class(atom, c);
    if (op <= REOP_char32_i)
        return c == (op <= REOP_char_i ? get_u16(atom + 1) : get_u32(atom + 1));
    if (op == REOP_space || op == REOP_not_space)
        return !lre_is_space((int)c) == (op == REOP_not_space);
    return op == REOP_any || !is_line_terminator(c);
}

static void add_members(byte_set *set, const uint8_t *atom, bool is_unicode) {
    if (*atom == REOP_any) {
        memset(set, 0xff, sizeof *set);
    } else if (*atom == REOP_char) {
        add_bytes(set, get_u16(atom + 1), get_u16(atom + 1));
    } else if (*atom == REOP_range) {
        for (uint32_t i = 0; i < get_u16(atom + 1); i++)
            add_bytes(set, bound_of(atom, 2 * i), bound_of(atom, 2 * i + 1));
    } else {
        for (uint32_t c = 0; c < 256; c++)
            if (atom_matches(atom, c, is_unicode))
                add_bytes(set, c, c);
    }
}

/* ---- Compiling. */

/* Makes a loop of the code from `atom` on, if that is one character's. */
static bool emit_repeat(void *parser, int atom, int least, int most, bool is_greedy) {
    REParseState *s = parser;
    int length = (int)s->byte_code.size - atom;
    if (dbuf_error(&s->byte_code) || length == 0 || !is_atom(s->byte_code.buf[atom]) ||
        length != length_of(s->byte_code.buf + atom) || (!is_greedy && most != INT32_MAX) ||
        dbuf_insert(&s->byte_code, atom, sizeof(repeat)))
        return false;
    repeat *loop = (repeat *)(s->byte_code.buf + atom);
    *loop = (repeat){REOP_repeat, !is_greedy, least, most, sizeof *loop + length};
    add_members(&loop->members, (const uint8_t *)(loop + 1), s->is_unicode);
    return true;
}

/* Adds all with which a match of the code at `pc` may start, or gives false if that is anything.
 * An assertion only takes away, so it can be passed over. */
static bool add_starters(byte_set *set, const uint8_t *pc, bool is_unicode, int *steps) {
    for (; --*steps > 0; pc += length_of(pc)) {
        const repeat *loop = (const repeat *)pc;
        switch (*pc) {
        case REOP_repeat:
            for (size_t i = 0; i < sizeof set->bits; i++)
                set->bits[i] |= loop->members.bits[i];
            if (loop->least > 0)
                return true;
            pc += sizeof *loop;
            break;
        case REOP_line_end_m:
            add_bytes(set, '\n', '\r');
            return true;
        case REOP_line_end:
            return true;
        case REOP_split_goto_first:
        case REOP_split_next_first:
            if (!add_starters(set, pc + 5 + (int)get_u32(pc + 1), is_unicode, steps))
                return false;
            break;
        case REOP_goto:
        case REOP_lookahead:
        case REOP_negative_lookahead:
            return add_starters(set, pc + 5 + (int)get_u32(pc + 1), is_unicode, steps);
        case REOP_line_start:
        case REOP_line_start_m:
        case REOP_save_start ... REOP_save_reset:
        case REOP_set_i32 ... REOP_not_word_boundary_i:
        case REOP_set_char_pos:
            break;
        default:
            if (is_atom(*pc))
                add_members(set, pc, is_unicode);
            return is_atom(*pc);
        }
    }
    return false;
}

static void find_followers(uint8_t *code, const uint8_t *end, bool is_unicode) {
    for (uint8_t *pc = code; pc < end; pc += length_of(pc)) {
        if (*pc != REOP_repeat)
            continue;
        repeat *loop = (repeat *)pc;
        const uint8_t *rest = pc + loop->length;
        if (!add_starters(&loop->followers, rest, is_unicode, &(int){FOLLOWED_STEPS}))
            memset(&loop->followers, 0xff, sizeof loop->followers);
        /* The search is before the start of group 0. What begins with `^` needs none. */
        if (pc == code && rest[reopcode_info[REOP_save_start].size] == REOP_line_start)
            loop->is_lazy = loop->most = 0;
    }
}

/* ---- Matching. Each function gives the place at which to go on, or NULL. */

static inline bool may_follow(const REExecContext *s, const repeat *loop, const uint8_t *at) {
    if (at == s->cbuf_end)
        return true;
    uint32_t c = s->cbuf_type ? get_u16(at) : *at;
    return c >= 256 || has_byte(&loop->followers, c);
}

static inline const uint8_t *take_one(const REExecContext *s, const repeat *loop,
                                      const uint8_t *at) {
    if (at == s->cbuf_end)
        return NULL;
    uint32_t c;
    GET_CHAR(c, at, s->cbuf_end, s->cbuf_type);
    bool matches = c < 256 ? has_byte(&loop->members, c)
                           : atom_matches((const uint8_t *)(loop + 1), c, s->is_unicode);
    return matches ? at : NULL;
}

static const uint8_t *take_until_follower(const REExecContext *s, const repeat *loop,
                                          const uint8_t *at) {
    if (at && s->cbuf_type == 0) {
        for (const uint8_t *end = s->cbuf_end; at < end && !has_byte(&loop->followers, *at); at++)
            if (!has_byte(&loop->members, *at))
                return NULL;
        return at;
    }
    while (at && !may_follow(s, loop, at))
        at = take_one(s, loop, at);
    return at;
}

static inline const uint8_t *start_repeat(void *run, const repeat *loop, const uint8_t *at,
                                          const uint8_t **earliest) {
    const REExecContext *s = run;
    for (uint32_t i = 0; at && i < loop->least; i++)
        at = take_one(s, loop, at);
    *earliest = at;
    if (!at || loop->is_lazy)
        return take_until_follower(s, loop, at);
    uint32_t left = loop->most - loop->least;
    if (s->cbuf_type == 0) {
        const uint8_t *end = at + min_uint32(left, s->cbuf_end - at);
        while (at < end && has_byte(&loop->members, *at))
            at++;
        return at;
    }
    for (const uint8_t *next; left > 0 && (next = take_one(s, loop, at)); left--)
        at = next;
    return at;
}

/* A greedy loop leaves its earliest place to the ordinary state that lies below its own. */
static inline const uint8_t *retry_repeat(void *run, const repeat *loop, const uint8_t *at,
                                          const uint8_t *earliest) {
    const REExecContext *s = run;
    if (loop->is_lazy)
        return take_until_follower(s, loop, take_one(s, loop, at));
    do
        PREV_CHAR(at, s->cbuf, s->cbuf_type);
    while (at > earliest && !may_follow(s, loop, at));
    return at > earliest ? at : NULL;
}
