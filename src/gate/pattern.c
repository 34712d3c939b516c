/* A pattern becomes a program for an automaton that follows all alternatives at once. Jumps are
 * relative, so a counted repeat is made of plain copies. */
#include "gate/pattern.h"

#include <stdlib.h>

#include "base/text.h"

enum { MAX_PROGRAM = 20000, MAX_GROUPS = 50, SMALL_PROGRAM = 256, LAST_CODE = 0x10ffff };
enum { NO_CODE = -1, UNBOUNDED = -1 };

typedef enum opcode {
    OP_SET,   /* takes a character that is in `count` ranges from `first` on */
    OP_SPLIT, /* goes on, and also jumps by `first` */
    OP_JUMP,
    OP_START,
    OP_END,
    OP_BOUNDARY,
    OP_NO_BOUNDARY,
    OP_MATCH
} opcode;

typedef struct instruction {
    opcode op;
    int32_t first, count;
} instruction;

typedef struct code_range {
    int32_t low, high;
} code_range;

struct pattern {
    const instruction *program;
    const code_range *ranges; /* those of one set are in order and apart */
    size_t length;
};

static const code_range digits[] = {{'0', '9'}};
static const code_range word[] = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
static const code_range line_ends[] = {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}};
static const code_range spaces[] = {
    {'\t', '\r'},     {' ', ' '},       {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
    {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};

/* Takes one character from well-formed text. */
static int32_t take_code(ortet_span *text, bool is_bytes) {
    if (!text->length)
        return NO_CODE;
    int32_t code = (uint8_t)text->data[0];
    size_t length = 1;
    if (code >= 0x80 && !is_bytes) {
        length = 2 + (size_t)(code >= 0xe0) + (size_t)(code >= 0xf0);
        code &= 0x7f >> length;
        for (size_t i = 1; i < length; i++)
            code = code << 6 | (text->data[i] & 0x3f);
    }
    text->data += length;
    text->length -= length;
    return code;
}

/* ---- Compiling ----------------------------------------------------------------------------- */

typedef struct compiler {
    ortet_span rest;
    buffer program, ranges;
    buffer set; /* the ranges of the set that is being read */
    const char *problem;
} compiler;

static bool is_going(const compiler *self) {
    return !self->problem && !self->program.failed && !self->ranges.failed && !self->set.failed;
}

static void give_up(compiler *self, const char *problem) {
    if (!self->problem)
        self->problem = problem;
}

static bool comes(const compiler *self, const char *text) {
    return self->rest.length >= strlen(text) && !memcmp(self->rest.data, text, strlen(text));
}

static bool skip(compiler *self, const char *text) {
    if (!comes(self, text))
        return false;
    self->rest.data += strlen(text);
    self->rest.length -= strlen(text);
    return true;
}

static int32_t here(const compiler *self) {
    return (int32_t)(self->program.length / sizeof(instruction));
}

static instruction *instruction_at(compiler *self, int32_t index) {
    return (instruction *)(void *)self->program.data + index;
}

static void append(compiler *self, const void *instructions, size_t bytes) {
    if (self->program.length + bytes > MAX_PROGRAM * sizeof(instruction))
        give_up(self, "the pattern is too large; use maxLength for long repeats");
    else
        ortet__buffer_add(&self->program, instructions, bytes);
}

static void emit(compiler *self, opcode op, int32_t first, int32_t count) {
    append(self, &(instruction){op, first, count}, sizeof(instruction));
}

static void add_range(buffer *to, int32_t low, int32_t high) {
    if (low <= high)
        ortet__buffer_add(to, &(code_range){low, high}, sizeof(code_range));
}

/* `ranges` are in order and apart. */
static void add_ranges(buffer *to, const code_range *ranges, size_t count, bool inverted) {
    int32_t next = 0;
    for (size_t i = 0; i < count; next = ranges[i++].high + 1) {
        if (inverted)
            add_range(to, next, ranges[i].low - 1);
        else
            add_range(to, ranges[i].low, ranges[i].high);
    }
    if (inverted)
        add_range(to, next, LAST_CODE);
}

static int compare_ranges(const void *left, const void *right) {
    return ((const code_range *)left)->low - ((const code_range *)right)->low;
}

static void emit_set(compiler *self, bool inverted) {
    code_range *ranges = (void *)self->set.data;
    size_t count = self->set.length / sizeof *ranges, merged = 0;
    if (count)
        qsort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < count; i++) {
        if (!merged || ranges[i].low > ranges[merged - 1].high + 1)
            ranges[merged++] = ranges[i];
        else if (ranges[i].high > ranges[merged - 1].high)
            ranges[merged - 1].high = ranges[i].high;
    }
    size_t first = self->ranges.length / sizeof *ranges;
    add_ranges(&self->ranges, ranges, merged, inverted);
    emit(self, OP_SET, (int32_t)first, (int32_t)(self->ranges.length / sizeof *ranges - first));
    ortet__buffer_cut(&self->set, 0);
}

/* Reads from `least` to `most` digits. NO_CODE if there are fewer. */
static int32_t read_number(compiler *self, int base, int least, int most) {
    int32_t number = 0;
    int count = 0;
    for (; count < most && self->rest.length; count++) {
        int digit = hex_value(self->rest.data[0]);
        if (digit < 0 || digit >= base)
            break;
        number = number * base + digit;
        (void)take_code(&self->rest, true);
    }
    return count < least ? NO_CODE : number;
}

static int32_t read_unicode_escape(compiler *self) {
    if (skip(self, "{")) {
        int32_t code = read_number(self, 16, 1, 6);
        return skip(self, "}") && code <= LAST_CODE ? code : NO_CODE;
    }
    int32_t code = read_number(self, 16, 4, 4);
    ortet_span after = self->rest;
    if (code >= 0xd800 && code < 0xdc00 && skip(self, "\\u")) {
        int32_t low = read_number(self, 16, 4, 4);
        if (low >= 0xdc00 && low < 0xe000)
            return 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
    }
    self->rest = after;
    return code;
}

/* After a backslash: a character; or NO_CODE, having added a class to the set. */
static int32_t read_escape(compiler *self) {
    static const char controls[] = "t\tn\nv\vf\fr\rb\b";
    int32_t letter = take_code(&self->rest, false), lower = letter | 0x20, code = NO_CODE;
    if (lower == 'd')
        add_ranges(&self->set, digits, COUNT_OF(digits), letter != lower);
    else if (lower == 'w')
        add_ranges(&self->set, word, COUNT_OF(word), letter != lower);
    else if (lower == 's')
        add_ranges(&self->set, spaces, COUNT_OF(spaces), letter != lower);
    if (lower == 'd' || lower == 'w' || lower == 's')
        return NO_CODE;
    for (size_t i = 0; controls[i]; i += 2)
        if (letter == controls[i])
            return controls[i + 1];
    if (letter == 'x')
        code = read_number(self, 16, 2, 2);
    else if (letter == 'u')
        code = read_unicode_escape(self);
    else if (letter == '0' && read_number(self, 10, 1, 1) == NO_CODE)
        code = 0;
    else if ((letter >= '1' && letter <= '9') || letter == 'k')
        give_up(self, "backreferences are not supported");
    else if (lower == 'p')
        give_up(self, "Unicode properties (\\p) are not supported");
    else if (letter != '0' && (lower < 'a' || lower > 'z'))
        code = letter;
    if (code == NO_CODE)
        give_up(self, "the pattern has an escape that is malformed or not supported");
    return code;
}

static int32_t read_member(compiler *self) {
    return skip(self, "\\") ? read_escape(self) : take_code(&self->rest, false);
}

static void read_class(compiler *self) {
    bool inverted = skip(self, "^");
    while (is_going(self) && !skip(self, "]")) {
        if (!self->rest.length)
            give_up(self, "the pattern has a [ that is not closed");
        if (comes(self, "[:"))
            give_up(self, "POSIX classes are not supported; write \\[ for a bracket");
        int32_t low = read_member(self), high = low;
        if (!comes(self, "-]") && skip(self, "-")) {
            high = read_member(self);
            if (low == NO_CODE || high == NO_CODE) {
                /* Next to a class, as in [\w-.], a hyphen stands for itself. */
                add_range(&self->set, '-', '-');
                low = high = low == NO_CODE ? high : low;
            } else if (low > high) {
                give_up(self, "the pattern has a range that runs backwards");
            }
        }
        if (low != NO_CODE)
            add_range(&self->set, low, high);
    }
    emit_set(self, inverted);
}

static void read_alternatives(compiler *self, unsigned depth);

static void read_group(compiler *self, unsigned depth) {
    if (comes(self, "?=") || comes(self, "?!") || comes(self, "?<=") || comes(self, "?<!")) {
        give_up(self, "lookahead and lookbehind are not supported");
    } else if (skip(self, "?<") || skip(self, "?P<")) {
        while (self->rest.length && !comes(self, ")") && !comes(self, ">"))
            (void)take_code(&self->rest, false);
        if (!skip(self, ">"))
            give_up(self, "the pattern has a group whose name does not end");
    } else if (!skip(self, "?:") && comes(self, "?")) {
        give_up(self, "flags such as (?i) are not supported");
    }
    if (depth == MAX_GROUPS)
        give_up(self, "the pattern's groups nest too deeply");
    if (is_going(self))
        read_alternatives(self, depth + 1);
    if (!skip(self, ")"))
        give_up(self, "the pattern has a ( that is not closed");
}

static bool read_quantifier(compiler *self, int32_t *least, int32_t *most) {
    *least = comes(self, "+");
    *most = comes(self, "?") ? 1 : UNBOUNDED;
    if (skip(self, "*") || skip(self, "+") || skip(self, "?"))
        return true;
    if (!skip(self, "{"))
        return false;
    *least = *most = read_number(self, 10, 1, 9);
    if (skip(self, ","))
        *most = read_number(self, 10, 1, 9);
    if (*least == NO_CODE || !skip(self, "}") || (*most != UNBOUNDED && *most < *least))
        give_up(self, "the pattern has a malformed {min,max}; write \\{ for a brace");
    return true;
}

/* Repeats the program from `start` on. */
static void repeat(compiler *self, int32_t start, int32_t least, int32_t most) {
    int32_t length = here(self) - start;
    if (!length)
        return;
    buffer body = {0};
    ortet__buffer_add(&body, instruction_at(self, start), (size_t)length * sizeof(instruction));
    self->program.failed |= body.failed;
    ortet__buffer_cut(&self->program, (size_t)start * sizeof(instruction));
    for (int32_t i = 0; i < least && is_going(self); i++)
        append(self, body.data, body.length);
    int32_t optional = here(self), copies = most == UNBOUNDED ? !least : most - least;
    for (int32_t i = 0; i < copies && is_going(self); i++) {
        emit(self, OP_SPLIT, 0, 0);
        append(self, body.data, body.length);
    }
    if (most == UNBOUNDED)
        emit(self, OP_SPLIT, -length, 0);
    /* Each optional copy leaves for the very end, so few states are alive at a time. */
    for (int32_t i = 0; i < copies && is_going(self); i++, optional += length + 1)
        instruction_at(self, optional)->first = here(self) - optional;
    ortet__buffer_free(&body);
}

static bool read_assertion(compiler *self) {
    static const char *const spellings[] = {
        [OP_START] = "^", [OP_END] = "$", [OP_BOUNDARY] = "\\b", [OP_NO_BOUNDARY] = "\\B"};
    for (opcode op = OP_START; op <= OP_NO_BOUNDARY; op++) {
        if (skip(self, spellings[op])) {
            emit(self, op, 0, 0);
            return true;
        }
    }
    return false;
}

static void read_term(compiler *self, unsigned depth) {
    int32_t start = here(self), least = 0, most = 0;
    if (read_assertion(self))
        return;
    if (read_quantifier(self, &least, &most)) {
        give_up(self, "the pattern has a repeat with nothing to repeat");
    } else if (skip(self, "(")) {
        read_group(self, depth);
    } else if (skip(self, "[")) {
        read_class(self);
    } else if (skip(self, ".")) {
        add_ranges(&self->set, line_ends, COUNT_OF(line_ends), false);
        emit_set(self, true);
    } else {
        int32_t code = read_member(self);
        if (code != NO_CODE)
            add_range(&self->set, code, code);
        emit_set(self, false);
    }
    if (read_quantifier(self, &least, &most) && is_going(self)) {
        (void)skip(self, "?"); /* laziness changes where a match ends, not whether there is one */
        repeat(self, start, least, most);
    }
}

static void read_alternatives(compiler *self, unsigned depth) {
    /* Until the end is known, each alternative's closing jump holds the index of the one before. */
    int32_t last_jump = -1;
    for (;;) {
        int32_t start = here(self);
        while (is_going(self) && self->rest.length && !comes(self, "|") && !comes(self, ")"))
            read_term(self, depth);
        if (!skip(self, "|"))
            break;
        int32_t length = here(self) - start;
        emit(self, OP_SPLIT, 0, 0);
        emit(self, OP_JUMP, last_jump, 0);
        if (!is_going(self))
            return;
        instruction *first = instruction_at(self, start);
        memmove(first + 1, first, (size_t)length * sizeof *first);
        *first = (instruction){OP_SPLIT, length + 2, 0};
        last_jump = here(self) - 1;
    }
    while (last_jump >= 0 && is_going(self)) {
        int32_t before = instruction_at(self, last_jump)->first;
        instruction_at(self, last_jump)->first = here(self) - last_jump;
        last_jump = before;
    }
}

ortet_status ortet__pattern_compile(const pattern **out, const char **problem, arena *memory,
                                    ortet_span source) {
    compiler self = {.rest = source};
    if (source.length > MAX_PROGRAM)
        give_up(&self, "the pattern is too large");
    read_alternatives(&self, 0);
    if (self.rest.length)
        give_up(&self, "the pattern has a ) that closes nothing");
    emit(&self, OP_MATCH, 0, 0);
    pattern made = {.length = (size_t)here(&self)};
    made.program = (void *)ortet__arena_take(memory, &self.program);
    made.ranges = (void *)ortet__arena_take(memory, &self.ranges);
    pattern *kept = ortet__arena_array(memory, 1, sizeof *kept);
    bool has_memory = made.program && made.ranges && kept && !self.set.failed;
    ortet__buffer_free(&self.set);
    *out = NULL;
    *problem = self.problem;
    if (!has_memory)
        return ORTET_NOMEM;
    if (self.problem)
        return ORTET_BAD_POLICY;
    *kept = made;
    *out = kept;
    return ORTET_OK;
}

/* ---- Matching ------------------------------------------------------------------------------ */

static bool in_ranges(const code_range *ranges, size_t count, int32_t code) {
    while (count) {
        size_t half = count / 2;
        if (code < ranges[half].low) {
            count = half;
        } else if (code > ranges[half].high) {
            ranges += half + 1;
            count -= half + 1;
        } else {
            return true;
        }
    }
    return false;
}

static bool assertion_holds(opcode op, int32_t before, int32_t code) {
    if (op == OP_START || op == OP_END)
        return (op == OP_START ? before : code) == NO_CODE;
    bool changes = in_ranges(word, COUNT_OF(word), before) != in_ranges(word, COUNT_OF(word), code);
    return changes == (op == OP_BOUNDARY);
}

/* The states to visit at one position. None is added twice, so they fit in the program's length. */
typedef struct state_list {
    int32_t *states, *added_at;
    size_t count;
    int32_t position;
} state_list;

static void add_state(state_list *list, int32_t state) {
    if (list->added_at[state] != list->position) {
        list->added_at[state] = list->position;
        list->states[list->count++] = state;
    }
}

/* `room` holds four numbers for each instruction, of which the first two are zero. */
static bool simulate(effort *work, const pattern *self, const ortet_value *text, int32_t *room) {
    state_list now = {room + 2 * self->length, room, 0, 1};
    state_list next = {room + 3 * self->length, room + self->length, 0, 2};
    ortet_span rest = value_span(text);
    bool is_anchored = self->program[0].op == OP_START;
    for (int32_t before = NO_CODE;;) {
        int32_t code = take_code(&rest, text->type == ORTET_BYTES);
        if (before == NO_CODE || !is_anchored)
            add_state(&now, 0);
        for (size_t i = 0; i < now.count; i++) {
            int32_t state = now.states[i];
            const instruction *step = &self->program[state];
            if (step->op == OP_SET) {
                if (in_ranges(self->ranges + step->first, (size_t)step->count, code))
                    add_state(&next, state + 1);
            } else if (step->op == OP_SPLIT || step->op == OP_JUMP) {
                add_state(&now, state + step->first);
                if (step->op == OP_SPLIT)
                    add_state(&now, state + 1);
            } else if (step->op == OP_MATCH) {
                (void)effort_spend(work, now.count);
                return true;
            } else if (assertion_holds(step->op, before, code)) {
                add_state(&now, state + 1);
            }
        }
        if (!effort_spend(work, now.count) || code == NO_CODE || (is_anchored && !next.count))
            return false;
        state_list spare = {now.states, now.added_at, 0, next.position + 1};
        now = next;
        next = spare;
        before = code;
    }
}

bool ortet__pattern_matches(effort *work, const pattern *self, const ortet_value *text) {
    int32_t small[4 * SMALL_PROGRAM];
    if (!effort_spend(work, self->length / 64))
        return false;
    int32_t *room = self->length <= SMALL_PROGRAM ? small : malloc(4 * self->length * sizeof *room);
    if (!room) {
        work->out_of_memory = true;
        return false;
    }
    memset(room, 0, 2 * self->length * sizeof *room);
    bool found = simulate(work, self, text, room);
    if (room != small)
        free(room);
    return found;
}
