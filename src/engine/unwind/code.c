/* Rewriting one function so that it can be left and entered at each of its sites.
 *
 * WebAssembly cannot jump into a construct. So each *arm* (the body of a function, block or loop,
 * or half of an `if`) is cut into *segments*, before each of its sites and each construct that has
 * one. A block is opened for every segment at the arm's start, where the local `site` chooses which
 * to leave. It is 0 unless the function is being entered again. No operand may lie across a cut, so
 * those that would are kept in locals. */
#include "engine/unwind/private.h"

#define UNSUPPORTED "it has an instruction or a type whose frames cannot be stored"

enum { OP_I32_EQZ = 0x45, OP_I32_LE_U = 0x4d, OP_I32_GE_U = 0x4f, OP_I32_LE_S = 0x4c };
enum { OP_I32_SUB = 0x6b, OP_I32_AND = 0x71, OP_VECTOR = 0xfd };
enum { MOST_BODY_BYTES = 16 << 20 };
enum { MOST_LOCALS = 50000, THROUGH_TABLE = 1 << 28 /* marks the number of an indirect call */ };

/* Whether a function may park: it is an import, or has a site. */
typedef enum verdict { IN_DOUBT, NEVER_PARKS, MAY_PARK } verdict;

typedef struct step {
    instruction is;
    bool is_site;       /* a call; or a loop, which begins with a tick */
    uint32_t last_site; /* up to its end, for what is cut before; else 0 */
    uint32_t arm_end;   /* the index of the `else` or `end` of the arm that it opens */
    uint32_t then_site; /* the last site up to the end of that arm */
} step;

typedef struct construct {
    wasm_type type;
    size_t height;  /* of the operand stack below it */
    uint32_t level; /* of its label among those written */
    bool is_fresh;  /* its first cut is at its very start, and so ends no block */
} construct;

/* The locals that hold the operand at one depth, or 0: by its type, and whether it is stored. The
 * arguments of a function that has a frame need not be. */
typedef struct holders {
    uint32_t numbers[TYPE_I32 - TYPE_V128 + 1][2], exception[2];
} holders;

typedef struct rewriter {
    const outline *module;
    const verdict *verdicts; /* one for each function */
    uint32_t own_entries;    /* of a table that can grow, where the rest are libraries'; or 0 */
    uint32_t index;
    wasm_type type;       /* in a guest, each of its types is one byte */
    buffer code;          /* of step; the first stands for the function itself */
    buffer locals;        /* a type for each */
    buffer unstored;      /* a flag for each */
    buffer holders, open; /* of holders, and of construct */
    buffer operands;      /* a type for each */
    buffer out;
    uint32_t site_local, target_local, sites, level;
    bool recurses, calls_indirectly;
    refusal refused;
} rewriter;

static step *code_of(const rewriter *self) {
    return (void *)self->code.data;
}

static size_t code_count(const rewriter *self) {
    return self->code.length / sizeof(step);
}

static bool has_failed(const rewriter *self) {
    return self->refused || self->code.failed || self->locals.failed || self->unstored.failed ||
           self->holders.failed || self->open.failed || self->operands.failed || self->out.failed;
}

static bool calls_directly(uint8_t opcode) {
    return opcode == OP_CALL || opcode == OP_RETURN_CALL;
}

static bool never_goes_on(uint8_t opcode) {
    return opcode == OP_UNREACHABLE || opcode == OP_THROW || opcode == OP_THROW_REF ||
           opcode == OP_BR || opcode == OP_BR_TABLE || opcode == OP_RETURN ||
           opcode == OP_RETURN_CALL || opcode == OP_RETURN_CALL_INDIRECT;
}

/* ---- Reading. */

/* An exception is held only on its way up the stack, while no import is called. */
static bool may_be_held(uint8_t type) {
    return (type >= TYPE_V128 && type <= TYPE_I32) || type == TYPE_EXCEPTION;
}

static uint32_t add_local(rewriter *self, uint8_t type, bool is_stored) {
    if (self->locals.length >= MOST_LOCALS || !may_be_held(type))
        self->refused = UNSUPPORTED;
    buffer_add_u8(&self->locals, type);
    buffer_add_u8(&self->unstored, !is_stored || type == TYPE_EXCEPTION);
    return (uint32_t)self->locals.length - 1;
}

static void read_locals(rewriter *self, reader *in) {
    for (size_t i = 0; i < self->type.parameters.length; i++)
        (void)add_local(self, (uint8_t)self->type.parameters.data[i], true);
    for (uint32_t groups = ortet__read_count(in); groups > 0; groups--) {
        uint64_t count = ortet__read_leb(in);
        uint8_t type = ortet__skip_type(in);
        for (; count > 0 && !has_failed(self); count--)
            (void)add_local(self, type, true);
    }
}

/* Every cycle of calls has one that is indirect, or that does not lead to a later function. */
static void note_call(rewriter *self, step *each) {
    if (calls_directly(each->is.opcode)) {
        uint64_t index = first_number(each->is.operands);
        each->is_site =
            index < self->module->function_count && self->verdicts[index] != NEVER_PARKS;
        self->recurses |=
            each->is_site && index >= self->module->imported_functions && index <= self->index;
    } else if (calls_through_table(each->is.opcode)) {
        each->is_site = self->recurses = self->calls_indirectly = true;
    }
}

/* Code that cannot be reached is left out, since its operands have no types. */
static void read_code(rewriter *self, reader *in) {
    ortet__buffer_add(&self->code, &(step){.is.opcode = OP_BLOCK}, sizeof(step));
    for (uint64_t skipped = 0; in->left && !in->failed;) {
        instruction each = read_instruction(in);
        if (skipped > 1 || (skipped && each.opcode != OP_END && each.opcode != OP_ELSE)) {
            skipped = skipped + opens_construct(each.opcode) - (each.opcode == OP_END);
            continue;
        }
        skipped = never_goes_on(each.opcode);
        step kept = {each, .is_site = each.opcode == OP_LOOP};
        note_call(self, &kept);
        ortet__buffer_add(&self->code, &kept, sizeof kept);
    }
    if (in->failed)
        self->refused = MALFORMED;
}

typedef struct opening {
    uint32_t construct, arm; /* indexes */
    uint32_t sites_before;
} opening;

static void number_sites(rewriter *self) {
    step *code = code_of(self);
    buffer stack = {0};
    uint32_t sites = 0;
    code[0].is_site = self->recurses;
    for (uint32_t i = 0; i < code_count(self) && !stack.failed && (!i || stack.length); i++) {
        if (opens_construct(code[i].is.opcode))
            ortet__buffer_add(&stack, &(opening){i, i, sites}, sizeof(opening));
        if (code[i].is_site)
            code[i].last_site = ++sites;
        if (!stack.data || (code[i].is.opcode != OP_END && code[i].is.opcode != OP_ELSE))
            continue;
        opening *top = (opening *)(void *)(stack.data + stack.length) - 1;
        code[top->arm].arm_end = i;
        code[top->arm].then_site = sites;
        top->arm = i;
        if (code[i].is.opcode == OP_ELSE)
            continue;
        code[top->construct].last_site = sites > top->sites_before ? sites : 0;
        ortet__buffer_cut(&stack, stack.length - sizeof *top);
    }
    self->code.failed |= stack.failed;
    if (!stack.failed && (stack.length || code[0].arm_end != code_count(self) - 1))
        self->refused = MALFORMED;
    ortet__buffer_free(&stack);
}

/* ---- Writing. */

static uint64_t parking_global(const rewriter *self) {
    return self->module->global_count;
}

static uint64_t count_global(const rewriter *self) {
    return self->module->global_count + 1;
}

static construct *innermost(const rewriter *self) {
    return (construct *)(void *)(self->open.data + self->open.length) - 1;
}

static void take_operands(rewriter *self, size_t count) {
    if (count > self->operands.length - innermost(self)->height)
        self->refused = MALFORMED;
    else if (count)
        ortet__buffer_cut(&self->operands, self->operands.length - count);
}

static void give_operands(rewriter *self, ortet_span types) {
    ortet__buffer_add(&self->operands, types.data, types.length);
}

static uint32_t holder_for(rewriter *self, size_t depth, bool is_stored) {
    uint8_t type = (uint8_t)self->operands.data[depth];
    if (depth >= MOST_LOCALS || !may_be_held(type))
        self->refused = UNSUPPORTED;
    while (ITEM_COUNT(holders, &self->holders) <= depth && !has_failed(self))
        ortet__buffer_add(&self->holders, &(holders){0}, sizeof(holders));
    if (has_failed(self))
        return 0;
    holders *all = ITEM_AT(holders, &self->holders, depth);
    uint32_t *local =
        &(type == TYPE_EXCEPTION ? all->exception : all->numbers[type - TYPE_V128])[is_stored];
    if (!*local)
        *local = add_local(self, type, is_stored);
    return *local;
}

/* These two move the arm's operands, of which the top `unstored` need not outlast the stack. */
static void put_away(rewriter *self, size_t unstored) {
    size_t top = self->operands.length;
    for (size_t depth = top; depth-- > innermost(self)->height && !has_failed(self);)
        emit(&self->out, OP_LOCAL_SET, holder_for(self, depth, depth + unstored < top));
}

static void bring_back(rewriter *self, size_t unstored) {
    size_t top = self->operands.length;
    for (size_t depth = innermost(self)->height; depth < top && !has_failed(self); depth++)
        emit(&self->out, OP_LOCAL_GET, holder_for(self, depth, depth + unstored < top));
}

static void end_block(rewriter *self) {
    buffer_add_u8(&self->out, OP_END);
    self->level--;
}

static void cut(rewriter *self, size_t unstored) {
    if (innermost(self)->is_fresh) {
        innermost(self)->is_fresh = false;
        if (self->operands.length == innermost(self)->height)
            return;
        put_away(self, unstored);
    } else {
        put_away(self, unstored);
        end_block(self);
    }
    bring_back(self, unstored);
}

static void emit_site_reached(rewriter *self) {
    emit_constant(&self->out, 0);
    emit(&self->out, OP_LOCAL_SET, self->site_local);
}

/* The outermost block leads to the code that stores the frame. */
static void emit_leaving(rewriter *self, uint32_t site) {
    emit_constant(&self->out, site);
    emit(&self->out, OP_GLOBAL_GET, parking_global(self));
    emit(&self->out, OP_BR_IF, self->level - 1);
    buffer_add_u8(&self->out, OP_DROP);
}

/* Entering a function again sets the count to 0, so that the host is called. */
static void emit_tick(rewriter *self, uint32_t site) {
    buffer *out = &self->out;
    emit(out, OP_GLOBAL_GET, count_global(self));
    emit_constant(out, 1);
    buffer_add_u8(out, OP_I32_SUB);
    emit(out, OP_GLOBAL_SET, count_global(self));
    emit(out, OP_GLOBAL_GET, count_global(self));
    emit_constant(out, 0);
    buffer_add_u8(out, OP_I32_LE_S);
    emit(out, OP_IF, TYPE_EMPTY);
    self->level++;
    emit_site_reached(self);
    emit(out, OP_CALL, self->module->imported_functions);
    emit(out, OP_GLOBAL_SET, count_global(self));
    emit_leaving(self, site);
    end_block(self);
}

/* The instruction after this one, or after all of the construct that it opens. */
static uint32_t next_in_arm(const step *code, uint32_t at) {
    while (opens_construct(code[at].is.opcode) || code[at].is.opcode == OP_ELSE)
        at = code[at].arm_end;
    return at + 1;
}

/* Opens the blocks of the arm that instruction `at` opens, and chooses among them. */
static void begin_arm(rewriter *self, uint32_t at) {
    const step *code = code_of(self);
    uint32_t tick = code[at].is_site ? ++self->sites : 0, end = code[at].arm_end, segments = 0;
    bool is_fresh = !tick && at + 1 < end && code[at + 1].last_site;
    for (uint32_t i = at + 1; i < end; i = next_in_arm(code, i))
        segments += code[i].last_site != 0;
    segments += !is_fresh;
    innermost(self)->is_fresh = is_fresh;
    if (segments > 1 || tick)
        put_away(self, 0);
    for (uint32_t i = 0; segments > 1 && i < segments; i++, self->level++)
        emit(&self->out, OP_BLOCK, TYPE_EMPTY);
    uint32_t label = 0, last = tick;
    for (uint32_t i = at + 1; segments > 1 && i < end; i = next_in_arm(code, i)) {
        if (code[i].last_site && (i > at + 1 || !is_fresh)) {
            emit(&self->out, OP_LOCAL_GET, self->site_local);
            emit_constant(&self->out, last);
            buffer_add_u8(&self->out, OP_I32_LE_U);
            emit(&self->out, OP_BR_IF, label++);
        }
        last = code[i].last_site ? code[i].last_site : last;
    }
    if (segments > 1) {
        emit(&self->out, OP_BR, label);
        end_block(self);
    }
    if (tick)
        emit_tick(self, tick);
    if (segments > 1 || tick)
        bring_back(self, 0);
}

static uint64_t move_label(void *user, uint64_t label) {
    rewriter *self = user;
    if (label < self->open.length / sizeof(construct))
        return self->level - (innermost(self) - label)->level;
    self->refused = MALFORMED;
    return 0;
}

static void copy_instruction(rewriter *self, instruction each) {
    if (each.opcode == OP_REF_FUNC)
        emit(&self->out, OP_REF_FUNC, moved_function(self->module, first_number(each.operands)));
    else if (has_labels(each.opcode))
        ortet__add_relabelled(&self->out, each, move_label, self);
    else
        emit_copy(&self->out, each);
}

static wasm_type block_type(rewriter *self, ortet_span operands) {
    reader in = reader_of(operands);
    uint64_t number = ortet__read_signed_leb(&in);
    if (number < self->module->type_count)
        return self->module->types[number];
    if ((int64_t)number >= 0 || operands.length - in.left != 1)
        self->refused = UNSUPPORTED;
    return (wasm_type){.results = {operands.data, operands.data[0] != TYPE_EMPTY}};
}

/* On the way back in, the site chooses the half. */
static void emit_choice_of_half(rewriter *self, const step *each) {
    emit(&self->out, OP_LOCAL_GET, self->site_local);
    emit_constant(&self->out, each->then_site);
    buffer_add_u8(&self->out, OP_I32_LE_U);
    emit(&self->out, OP_LOCAL_GET, self->site_local);
    buffer_add_u8(&self->out, OP_I32_EQZ);
    buffer_add_u8(&self->out, OP_SELECT);
}

static void begin_construct(rewriter *self, uint32_t at) {
    const step *each = &code_of(self)[at];
    if (each->last_site)
        cut(self, each->is.opcode == OP_IF);
    if (each->is.opcode == OP_IF && each->last_site)
        emit_choice_of_half(self, each);
    take_operands(self, each->is.opcode == OP_IF);
    copy_instruction(self, each->is);
    wasm_type type = block_type(self, each->is.operands);
    take_operands(self, type.parameters.length);
    construct opened = {type, self->operands.length, ++self->level, false};
    ortet__buffer_add(&self->open, &opened, sizeof opened);
    give_operands(self, type.parameters);
    if (!has_failed(self))
        begin_arm(self, at);
}

static void end_arm(rewriter *self, uint32_t at) {
    construct ended = *innermost(self);
    take_operands(self, self->operands.length - ended.height);
    if (code_of(self)[at].is.opcode == OP_ELSE) {
        buffer_add_u8(&self->out, OP_ELSE);
        give_operands(self, ended.type.parameters);
        if (!has_failed(self))
            begin_arm(self, at);
        return;
    }
    ortet__buffer_cut(&self->open, self->open.length - sizeof ended);
    give_operands(self, ended.type.results);
    if (!self->open.length)
        buffer_add_u8(&self->out, OP_RETURN);
    end_block(self);
}

/* A tail call becomes a call and a return, since each frame must be found below its caller's. */
static void rewrite_call(rewriter *self, const step *each) {
    const outline *module = self->module;
    uint64_t index = first_number(each->is.operands);
    bool is_direct = calls_directly(each->is.opcode);
    if (index >= (is_direct ? module->function_count : module->type_count)) {
        self->refused = MALFORMED;
        return;
    }
    const wasm_type *type = &module->types[is_direct ? module->functions[index].type : index];
    if (each->is_site) {
        cut(self, is_direct && index >= module->imported_functions ? type->parameters.length : 0);
        emit_site_reached(self);
    }
    if (is_direct) {
        emit(&self->out, OP_CALL, moved_function(module, index));
    } else {
        if (self->own_entries)
            emit(&self->out, OP_LOCAL_TEE, self->target_local);
        buffer_add_u8(&self->out, OP_CALL_INDIRECT);
        buffer_add_span(&self->out, each->is.operands);
    }
    if (each->is_site)
        emit_leaving(self, ++self->sites | (is_direct ? 0 : THROUGH_TABLE));
    take_operands(self, type->parameters.length + !is_direct);
    give_operands(self, type->results);
    if (never_goes_on(each->is.opcode))
        buffer_add_u8(&self->out, OP_RETURN);
}

static void give_variable(rewriter *self, instruction each) {
    uint64_t index = first_number(each.operands);
    if (each.opcode == OP_LOCAL_GET && index < self->locals.length)
        buffer_add_u8(&self->operands, (uint8_t)self->locals.data[index]);
    else if (each.opcode == OP_GLOBAL_GET && index < self->module->global_count)
        buffer_add_u8(&self->operands, self->module->globals[index].type);
    else
        self->refused = MALFORMED;
}

static void rewrite_plain(rewriter *self, instruction each) {
    effect does;
    copy_instruction(self, each);
    if (each.opcode == OP_LOCAL_GET || each.opcode == OP_GLOBAL_GET) {
        give_variable(self, each);
    } else if (each.opcode == OP_BR_IF || each.opcode == OP_BR_TABLE) {
        take_operands(self, 1);
    } else if (each.opcode == OP_SELECT || each.opcode == OP_TYPED_SELECT) {
        take_operands(self, 2);
    } else if (each.opcode == OP_REF_NULL) {
        give_operands(self, each.operands);
    } else if (ortet__effect_of(&does, each.opcode, reader_of(each.operands))) {
        take_operands(self, does.taken);
        for (; does.given > 0; does.given--)
            buffer_add_u8(&self->operands, does.type);
    } else if (!never_goes_on(each.opcode)) {
        self->refused = UNSUPPORTED;
    }
}

static void rewrite_code(rewriter *self) {
    self->site_local = add_local(self, TYPE_I32, true);
    if (self->calls_indirectly && self->own_entries)
        self->target_local = add_local(self, TYPE_I32, false);
    emit(&self->out, OP_BLOCK, TYPE_I32);
    self->level = 1;
    ortet__buffer_add(&self->open, &(construct){.type.results = self->type.results},
                      sizeof(construct));
    if (!has_failed(self))
        begin_arm(self, 0);
    for (uint32_t at = 1; at < code_count(self) && !has_failed(self); at++) {
        const step *each = &code_of(self)[at];
        if (opens_construct(each->is.opcode))
            begin_construct(self, at);
        else if (each->is.opcode == OP_END || each->is.opcode == OP_ELSE)
            end_arm(self, at);
        else if (calls_directly(each->is.opcode) || calls_through_table(each->is.opcode))
            rewrite_call(self, each);
        else
            rewrite_plain(self, each->is);
        /* Each cut moves all the operands, so a small function could grow by gigabytes. */
        if (self->out.length > MOST_BODY_BYTES)
            self->refused = "it has a function that would grow past 16 MiB";
    }
}

/* ---- Frames. */

static uint32_t width_of(uint8_t type) {
    return type == TYPE_V128 ? 16 : type == TYPE_I64 || type == TYPE_F64 ? 8 : 4;
}

static uint32_t frame_size(const rewriter *self) {
    uint32_t size = 0;
    for (size_t i = 0; i < self->locals.length; i++)
        size += self->unstored.data[i] ? 0 : width_of((uint8_t)self->locals.data[i]);
    return size;
}

static void emit_frame(buffer *out, const rewriter *self, bool stores) {
    enum { FIRST_LOAD = 0x28, FIRST_STORE = 0x36, VECTOR_LOAD = 0, VECTOR_STORE = 11 };
    for (uint32_t i = 0, offset = 0; i < self->locals.length; i++) {
        uint8_t type = (uint8_t)self->locals.data[i];
        if (self->unstored.data[i])
            continue;
        emit_constant(out, 0);
        if (stores)
            emit(out, OP_LOCAL_GET, i);
        if (type == TYPE_V128)
            emit(out, OP_VECTOR, stores ? VECTOR_STORE : VECTOR_LOAD);
        else
            buffer_add_u8(out, (uint8_t)((stores ? FIRST_STORE : FIRST_LOAD) + TYPE_I32 - type));
        emit(out, 0, offset); /* unaligned */
        if (!stores)
            emit(out, OP_LOCAL_SET, i);
        offset += width_of(type);
    }
}

static void emit_frame_call(buffer *out, const rewriter *self) {
    emit_constant(out, frame_size(self));
    emit(out, OP_CALL, self->module->imported_functions + 1);
}

static void emit_entry(buffer *out, const rewriter *self) {
    emit(out, OP_GLOBAL_GET, parking_global(self));
    emit(out, OP_IF, TYPE_EMPTY);
    emit_frame_call(out, self);
    emit(out, OP_GLOBAL_SET, parking_global(self));
    emit_frame(out, self, false);
    emit_constant(out, 0);
    emit(out, OP_GLOBAL_SET, count_global(self));
    buffer_add_u8(out, OP_END);
}

/* A library's function has left no frame, so the stack could not be made again. */
static void emit_library_check(buffer *out, const rewriter *self) {
    emit(out, OP_LOCAL_GET, self->site_local);
    emit_constant(out, THROUGH_TABLE);
    buffer_add_u8(out, OP_I32_GE_U);
    emit(out, OP_LOCAL_GET, self->target_local);
    emit_constant(out, self->own_entries);
    buffer_add_u8(out, OP_I32_GE_U);
    buffer_add_u8(out, OP_I32_AND);
    emit(out, OP_IF, TYPE_EMPTY);
    emit(out, OP_UNREACHABLE, OP_END);
}

/* The results are never looked at, so they come from locals that nothing sets. */
static void emit_exit(rewriter *self) {
    buffer *out = &self->out;
    emit(out, OP_LOCAL_SET, self->site_local);
    if (self->target_local)
        emit_library_check(out, self);
    emit(out, OP_LOCAL_GET, self->site_local);
    emit_constant(out, THROUGH_TABLE - 1);
    buffer_add_u8(out, OP_I32_AND);
    emit(out, OP_LOCAL_SET, self->site_local);
    emit_frame(out, self, true);
    emit_frame_call(out, self);
    buffer_add_u8(out, OP_DROP);
    for (size_t i = 0; i < self->type.results.length; i++)
        emit(out, OP_LOCAL_GET, add_local(self, (uint8_t)self->type.results.data[i], false));
    buffer_add_u8(out, OP_END);
}

static void write_function(buffer *out, rewriter *self) {
    size_t first = self->type.parameters.length;
    ortet__add_leb(out, self->locals.length - first);
    for (size_t i = first; i < self->locals.length; i++)
        emit(out, 1, (uint8_t)self->locals.data[i]);
    emit_entry(out, self);
    ortet__buffer_add(out, self->out.data, self->out.length);
}

/* ---- Whole functions. */

void ortet__unwind_copy(buffer *out, const outline *module, ortet_span code) {
    for (reader in = reader_of(code); in.left;) {
        instruction each = read_instruction(&in);
        if (calls_directly(each.opcode) || each.opcode == OP_REF_FUNC)
            emit(out, each.opcode, moved_function(module, first_number(each.operands)));
        else
            emit_copy(out, each);
    }
}

static void copy_function(buffer *out, const outline *module, ortet_span body) {
    reader in = ortet__function_code(body);
    buffer_add_span(out, reader_since(reader_of(body), &in));
    ortet__unwind_copy(out, module, reader_take(&in, in.left));
}

static refusal rewrite_function(buffer *out, rewriter *self) {
    const wasm_function *function = &self->module->functions[self->index];
    reader in = reader_of(function->body);
    self->type = self->module->types[function->type];
    read_locals(self, &in);
    read_code(self, &in);
    if (!has_failed(self))
        number_sites(self);
    if (!has_failed(self))
        rewrite_code(self);
    if (!has_failed(self))
        emit_exit(self);
    if (!has_failed(self) && frame_size(self) > MOST_FRAME_BYTES)
        self->refused = "it has a function with more than 16 KiB of locals";
    if (!has_failed(self))
        write_function(out, self);
    out->failed |= FREE_BUFFERS(&self->code, &self->locals, &self->unstored, &self->holders,
                                &self->open, &self->operands, &self->out);
    return self->refused;
}

static verdict judge(const outline *module, const verdict *verdicts, ortet_span body) {
    verdict so_far = NEVER_PARKS;
    for (reader in = ortet__function_code(body); in.left;) {
        instruction each = read_instruction(&in);
        if (each.opcode == OP_LOOP || calls_through_table(each.opcode))
            return MAY_PARK;
        if (!calls_directly(each.opcode))
            continue;
        uint64_t callee = first_number(each.operands);
        if (callee >= module->function_count || verdicts[callee] == MAY_PARK)
            return MAY_PARK;
        if (verdicts[callee] == IN_DOUBT)
            so_far = IN_DOUBT;
    }
    return so_far;
}

/* What is still in doubt after a few rounds, as recursion stays, is taken to park. */
static void judge_all(verdict *verdicts, const outline *module) {
    enum { ROUNDS = 4 };
    for (int round = 0; round < ROUNDS; round++)
        for (uint32_t i = 0; i < module->function_count; i++)
            if (i < module->imported_functions)
                verdicts[i] = MAY_PARK;
            else if (verdicts[i] == IN_DOUBT)
                verdicts[i] = judge(module, verdicts, module->functions[i].body);
}

static uint32_t own_entries_of(const outline *module) {
    uint32_t tables = 0;
    reader in = ortet__outline_entries(&tables, module, SECTION_TABLE);
    (void)ortet__skip_type(&in);
    wasm_limits limits = ortet__read_limits(&in);
    return !tables || limits.most == limits.least ? 0 : (uint32_t)limits.least;
}

refusal ortet__unwind_functions(outline *module) {
    verdict *verdicts = ortet__outline_array(module, module->function_count, sizeof *verdicts);
    if (!verdicts)
        return NULL;
    judge_all(verdicts, module);
    uint32_t own_entries = own_entries_of(module);
    refusal reason = NULL;
    outline_empty(module, SECTION_CODE);
    for (uint32_t i = module->imported_functions; i < module->function_count && !reason; i++) {
        buffer body = {0};
        if (verdicts[i] == NEVER_PARKS)
            copy_function(&body, module, module->functions[i].body);
        else
            reason =
                rewrite_function(&body, &(rewriter){module, verdicts, own_entries, .index = i});
        ortet__outline_code(module, &body);
    }
    return reason;
}
