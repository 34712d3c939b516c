/* A function is read twice: first to learn how each `try` ends, and then to write it.
 *
 *   try A catch X B catch_all C end
 *
 * becomes the following. A handler that rethrows keeps the exception in a new local.
 *
 *   block  block  block (result i32)  try_table (catch X 0) (catch_all 1) A end  br 2  end
 *   B  br 1  end  C  end
 *
 * A `try` that others delegate to has one more block around its body. They branch to the end of
 * that, where the exception is thrown again. */
#include "engine/side/code.h"

#include "engine/opcodes.h"

enum { OP_TRY = 0x06, OP_CATCH, OP_RETHROW = 0x09, OP_DELEGATE = 0x18, OP_CATCH_ALL };
enum { OP_I32_LOAD = 0x28, OP_I32_STORE = 0x36, OP_I32_EQ = 0x46 };
enum { CLAUSE_KEEPS = 1, CLAUSE_ALL = 2, WORD_ALIGNMENT = 2, MOST_LOCALS = 50000 };
#define NONE UINT32_MAX

/* A `try` of the input. The first stands for the function, to which one may delegate too. */
typedef struct try_plan {
    uint32_t catch_count, last_catch;
    uint32_t delegate; /* the `try` that it passes exceptions to, over some handler; or NONE */
    uint32_t local;    /* counts the handlers around it */
    uint32_t landing;  /* the level of the block that takes what is delegated to it */
    bool is_delegated_to, is_rethrown;
} try_plan;

typedef struct catch_plan {
    uint32_t tag; /* NONE for catch_all */
    uint32_t previous;
} catch_plan;

/* A block of the input that has not ended. */
typedef struct frame {
    uint32_t plan; /* NONE unless it is a `try` */
    bool is_in_handler;
    uint32_t guard;    /* the innermost `try` whose body this is in, or is */
    uint32_t handlers; /* how many this is in, or is */
    uint32_t level;    /* of the output's block that takes its branches */
} frame;

typedef struct pass {
    side_rewriter *module;
    reader in;
    const char *refusal;
    uint32_t level; /* how many of the output's blocks are open */
    uint32_t tries_seen, exnrefs;
    bool has_table, has_delegate;
    uint32_t spare; /* a new i32 local, which the exnrefs follow */
} pass;

static try_plan *plan_at(const pass *self, uint32_t index) {
    return (try_plan *)(void *)self->module->tries.data + index;
}

static const catch_plan *catch_at(const pass *self, uint32_t index) {
    return (const catch_plan *)(void *)self->module->catches.data + index;
}

static size_t depth_of(const pass *self) {
    return self->module->open.length / sizeof(frame);
}

/* By a branch's label. If there is none, the pass fails and this is the function. */
static frame *frame_at(pass *self, uint64_t label) {
    self->in.failed |= label >= depth_of(self);
    return (frame *)(void *)self->module->open.data +
           (label < depth_of(self) ? depth_of(self) - 1 - label : 0);
}

static void push(pass *self, frame fresh) {
    ortet__buffer_add(&self->module->open, &fresh, sizeof fresh);
}

static void pop(pass *self) {
    ortet__buffer_cut(&self->module->open, (depth_of(self) - 1) * sizeof(frame));
}

static bool lacks_memory(const side_rewriter *self) {
    return self->tries.failed || self->catches.failed || self->open.failed || self->body.failed;
}

static bool goes_on(const pass *self) {
    return depth_of(self) && !self->in.failed && !self->refusal && !lacks_memory(self->module);
}

/* ---- The first pass. */

static void plan_try(pass *self, uint32_t handlers) {
    uint32_t index = (uint32_t)(self->module->tries.length / sizeof(try_plan));
    try_plan fresh = {.last_catch = NONE, .delegate = NONE, .local = handlers};
    ortet__buffer_add(&self->module->tries, &fresh, sizeof fresh);
    push(self, (frame){.plan = index, .guard = index, .handlers = handlers});
}

static bool is_try(const frame *each) {
    return each->plan && each->plan != NONE;
}

static void plan_catch(pass *self, uint8_t opcode) {
    uint64_t tag = opcode == OP_CATCH ? ortet__read_leb(&self->in) : NONE;
    frame *top = frame_at(self, 0);
    self->in.failed |= !is_try(top) || (opcode == OP_CATCH && tag >= NONE);
    if (self->in.failed)
        return;
    try_plan *plan = plan_at(self, top->plan);
    catch_plan fresh = {(uint32_t)tag, plan->last_catch};
    plan->last_catch = (uint32_t)(self->module->catches.length / sizeof fresh);
    plan->catch_count++;
    ortet__buffer_add(&self->module->catches, &fresh, sizeof fresh);
    top->is_in_handler = true;
    top->guard = frame_at(self, 1)->guard;
    top->handlers = plan->local + 1;
}

static void plan_delegate(pass *self) {
    frame ended = *frame_at(self, 0);
    self->in.failed |= !is_try(&ended) || ended.is_in_handler;
    if (self->in.failed)
        return;
    pop(self);
    uint32_t target = frame_at(self, ortet__read_leb(&self->in))->guard;
    if (target == frame_at(self, 0)->guard)
        return;
    plan_at(self, ended.plan)->delegate = target;
    plan_at(self, target)->is_delegated_to = true;
}

static void plan_rethrow(pass *self) {
    const frame *target = frame_at(self, ortet__read_leb(&self->in));
    self->in.failed |= !target->is_in_handler;
    if (self->in.failed)
        return;
    plan_at(self, target->plan)->is_rethrown = true;
    self->exnrefs = target->handlers > self->exnrefs ? target->handlers : self->exnrefs;
}

static void plan_instruction(pass *self) {
    uint8_t opcode = reader_u8(&self->in);
    const frame *top = frame_at(self, 0);
    switch (opcode) {
    case OP_TRY:
        (void)ortet__skip_type(&self->in);
        plan_try(self, top->handlers);
        break;
    case OP_CATCH:
    case OP_CATCH_ALL:
        plan_catch(self, opcode);
        break;
    case OP_DELEGATE:
        self->has_delegate = true;
        plan_delegate(self);
        break;
    case OP_RETHROW:
        plan_rethrow(self);
        break;
    case OP_END:
        pop(self);
        break;
    default:
        self->refusal = ortet__skip_operands(&self->in, opcode);
        self->has_table |= opcode == OP_TRY_TABLE;
        if (opcode == OP_BLOCK || opcode == OP_LOOP || opcode == OP_IF || opcode == OP_TRY_TABLE)
            push(self, (frame){.plan = NONE, .guard = top->guard, .handlers = top->handlers});
    }
}

/* ---- The second pass, which finds the blocks as the first did. */

static void emit_sum(buffer *out, uint32_t base, uint32_t value) {
    if (base != NO_BASE)
        emit(out, OP_GLOBAL_GET, base);
    if (base != NO_BASE && !value)
        return;
    emit_constant(out, value);
    if (base != NO_BASE)
        buffer_add_u8(out, OP_I32_ADD);
}

static void emit_load(buffer *out, uint32_t word) {
    emit(out, OP_GLOBAL_GET, MEMORY_BASE);
    emit(out, OP_I32_LOAD, WORD_ALIGNMENT);
    ortet__add_leb(out, word);
}

static void emit_call(buffer *out, uint8_t opcode, side_call called) {
    emit_load(out, called.word);
    emit(out, opcode, called.type);
    buffer_add_u8(out, 0); /* the table */
}

static void write_call(pass *self, uint8_t opcode) {
    side_rewriter *module = self->module;
    uint64_t index = ortet__read_leb(&self->in);
    if (index >= module->call_count)
        emit(&module->body, opcode, index);
    else
        emit_call(&module->body, opcode == OP_CALL ? OP_CALL_INDIRECT : OP_RETURN_CALL_INDIRECT,
                  module->calls[index]);
}

static void write_global(pass *self, uint8_t opcode) {
    buffer *out = &self->module->body;
    uint64_t index = ortet__read_leb(&self->in);
    self->in.failed |= index >= self->module->global_count;
    if (self->in.failed)
        return;
    side_global global = self->module->globals[index];
    if (global.kind == GLOBAL_STACK_POINTER) {
        emit(out, opcode, STACK_POINTER);
    } else if (global.kind == GLOBAL_CONSTANT) {
        self->in.failed |= opcode == OP_GLOBAL_SET;
        emit_sum(out, global.base, global.value);
    } else if (opcode == OP_GLOBAL_GET) {
        emit_load(out, global.value);
    } else {
        emit(out, OP_LOCAL_SET, self->spare);
        emit(out, OP_GLOBAL_GET, MEMORY_BASE);
        emit(out, OP_LOCAL_GET, self->spare);
        emit(out, OP_I32_STORE, WORD_ALIGNMENT);
        ortet__add_leb(out, global.value);
    }
}

static void write_label(pass *self) {
    uint32_t level = frame_at(self, ortet__read_leb(&self->in))->level;
    ortet__add_leb(&self->module->body, self->level - level);
}

static uint64_t copy_number(pass *self) {
    uint64_t number = ortet__read_leb(&self->in);
    ortet__add_leb(&self->module->body, number);
    return number;
}

static ortet_span read_block_type(pass *self) {
    reader start = self->in;
    (void)ortet__skip_type(&self->in);
    return reader_since(start, &self->in);
}

static uint32_t open_block(pass *self, uint8_t opcode, ortet_span type) {
    buffer_add_u8(&self->module->body, opcode);
    ortet__buffer_add(&self->module->body, type.data, type.length);
    return ++self->level;
}

static void close_block(pass *self) {
    buffer_add_u8(&self->module->body, OP_END);
    self->level--;
}

static void open_landing(pass *self, try_plan *plan) {
    if (plan->is_delegated_to)
        plan->landing = open_block(self, OP_BLOCK, (ortet_span){(const char[]){TYPE_EXCEPTION}, 1});
}

/* A block for each catch, the last outermost, and a try_table whose clauses branch to their ends.
 * Clauses are tried in order, and catches are linked from the last. */
static void open_catches(pass *self, const try_plan *plan, ortet_span type) {
    buffer *out = &self->module->body;
    for (uint32_t at = plan->last_catch; at != NONE; at = catch_at(self, at)->previous) {
        bool has_payload = catch_at(self, at)->tag != NONE;
        (void)open_block(self, OP_BLOCK, ortet_text(""));
        if (has_payload && plan->is_rethrown)
            ortet__add_signed_leb(out, self->module->caught_type);
        else
            buffer_add_u8(out, has_payload         ? TYPE_I32
                               : plan->is_rethrown ? TYPE_EXCEPTION
                                                   : TYPE_EMPTY);
    }
    (void)open_block(self, OP_TRY_TABLE, type);
    ortet__add_leb(out, plan->catch_count);
    buffer tags = {0};
    for (uint32_t at = plan->last_catch; at != NONE; at = catch_at(self, at)->previous)
        buffer_add_u32(&tags, catch_at(self, at)->tag);
    out->failed |= tags.failed;
    for (uint32_t label = 0; label < plan->catch_count && tags.data && !tags.failed; label++) {
        uint32_t tag = ((const uint32_t *)(void *)tags.data)[plan->catch_count - 1 - label];
        buffer_add_u8(out, (tag == NONE ? CLAUSE_ALL : 0) | (plan->is_rethrown ? CLAUSE_KEEPS : 0));
        if (tag != NONE)
            ortet__add_leb(out, tag);
        ortet__add_leb(out, label);
    }
    ortet__buffer_free(&tags);
}

static void write_try(pass *self) {
    ortet_span type = read_block_type(self);
    frame fresh = {.plan = ++self->tries_seen};
    try_plan *plan = plan_at(self, fresh.plan);
    fresh.level = open_block(self, plan->delegate == NONE ? OP_BLOCK : OP_TRY_TABLE, type);
    if (plan->delegate != NONE) {
        ortet__add_leb(&self->module->body, 1);
        emit(&self->module->body, CLAUSE_ALL | CLAUSE_KEEPS,
             fresh.level - 1 - plan_at(self, plan->delegate)->landing);
    }
    if (plan->catch_count)
        open_catches(self, plan, type);
    open_landing(self, plan);
    push(self, fresh);
}

static void end_body(pass *self, const frame *top) {
    const try_plan *plan = plan_at(self, top->plan);
    if (plan->is_delegated_to) {
        emit(&self->module->body, OP_BR, self->level - top->level);
        close_block(self);
        buffer_add_u8(&self->module->body, OP_THROW_REF);
    }
    if (plan->catch_count)
        close_block(self);
}

static void write_catch(pass *self) {
    frame *top = frame_at(self, 0);
    if (!top->is_in_handler)
        end_body(self, top);
    top->is_in_handler = true;
    emit(&self->module->body, OP_BR, self->level - top->level);
    close_block(self);
    const try_plan *plan = plan_at(self, top->plan);
    if (plan->is_rethrown)
        emit(&self->module->body, OP_LOCAL_SET, (uint64_t)self->spare + 1 + plan->local);
}

static void write_end(pass *self) {
    const frame *top = frame_at(self, 0);
    if (top->plan != NONE && !top->is_in_handler)
        end_body(self, top);
    close_block(self);
    pop(self);
}

static void write_rethrow(pass *self) {
    const try_plan *plan = plan_at(self, frame_at(self, ortet__read_leb(&self->in))->plan);
    emit(&self->module->body, OP_LOCAL_GET, (uint64_t)self->spare + 1 + plan->local);
    buffer_add_u8(&self->module->body, OP_THROW_REF);
}

static void write_block(pass *self, uint8_t opcode) {
    buffer_add_u8(&self->module->body, opcode);
    ortet_span type = read_block_type(self);
    ortet__buffer_add(&self->module->body, type.data, type.length);
    for (uint64_t left = opcode == OP_TRY_TABLE ? copy_number(self) : 0; left > 0; left--) {
        uint8_t clause = reader_u8(&self->in);
        buffer_add_u8(&self->module->body, clause);
        if (clause < CLAUSE_ALL)
            (void)copy_number(self);
        write_label(self);
    }
    push(self, (frame){.plan = NONE, .level = ++self->level});
}

static void write_instruction(pass *self) {
    buffer *out = &self->module->body;
    const char *start = self->in.at;
    uint8_t opcode = reader_u8(&self->in);
    switch (opcode) {
    case OP_BLOCK:
    case OP_LOOP:
    case OP_IF:
    case OP_TRY_TABLE:
        write_block(self, opcode);
        break;
    case OP_TRY:
        write_try(self);
        break;
    case OP_CATCH:
        (void)ortet__read_leb(&self->in);
        write_catch(self);
        break;
    case OP_CATCH_ALL:
        write_catch(self);
        break;
    case OP_DELEGATE:
        (void)ortet__read_leb(&self->in);
        write_end(self);
        break;
    case OP_END:
        write_end(self);
        break;
    case OP_RETHROW:
        write_rethrow(self);
        break;
    case OP_BR:
    case OP_BR_IF:
    case OP_BR_TABLE:
        buffer_add_u8(out, opcode);
        for (uint64_t left = opcode == OP_BR_TABLE ? copy_number(self) + 1 : 1; left > 0; left--)
            write_label(self);
        break;
    case OP_CALL:
    case OP_RETURN_CALL:
        write_call(self, opcode);
        break;
    case OP_GLOBAL_GET:
    case OP_GLOBAL_SET:
        write_global(self, opcode);
        break;
    default:
        (void)ortet__skip_operands(&self->in, opcode);
        ortet__buffer_add(out, start, (size_t)(self->in.at - start));
    }
}

/* ---- Whole functions. */

static void add_body(buffer *out, side_rewriter *self) {
    ortet__add_name(out, buffer_span(&self->body));
    out->failed |= lacks_memory(self);
}

/* Returns them as they are written. */
static ortet_span read_locals(pass *self, uint64_t groups, uint32_t parameters) {
    const char *start = self->in.at;
    uint64_t total = parameters;
    for (; groups > 0 && !self->in.failed; groups--) {
        uint64_t count = ortet__read_leb(&self->in);
        total += count;
        self->in.failed |= count > MOST_LOCALS || total > MOST_LOCALS;
        (void)ortet__skip_type(&self->in);
    }
    self->spare = (uint32_t)total;
    return (ortet_span){start, (size_t)(self->in.at - start)};
}

const char *ortet__side_function(buffer *out, side_rewriter *self, ortet_span function,
                                 uint32_t parameters) {
    buffer *reused[] = {&self->tries, &self->catches, &self->open, &self->body};
    for (size_t i = 0; i < COUNT_OF(reused); i++)
        ortet__buffer_cut(reused[i], 0);
    pass each = {.module = self, .in = reader_of(function)};
    uint64_t groups = ortet__read_leb(&each.in);
    ortet_span locals = read_locals(&each, groups, parameters);
    const reader code = each.in;
    for (plan_try(&each, 0); goes_on(&each);)
        plan_instruction(&each);
    /* No compiler writes both, and a delegate would have to get past the table's clauses. */
    if (each.has_table && each.has_delegate)
        each.refusal = "it mixes the two encodings of exceptions";
    if (!lacks_memory(self) && !each.refusal && !each.in.failed && !each.in.left) {
        ortet__add_leb(&self->body, groups + 1 + (each.exnrefs > 0));
        ortet__buffer_add(&self->body, locals.data, locals.length);
        emit(&self->body, 1, TYPE_I32);
        if (each.exnrefs) {
            ortet__add_leb(&self->body, each.exnrefs);
            buffer_add_u8(&self->body, TYPE_EXCEPTION);
        }
        each.in = code;
        push(&each, (frame){0});
        for (open_landing(&each, plan_at(&each, 0)); goes_on(&each);)
            write_instruction(&each);
    }
    add_body(out, self);
    if (out->failed || each.refusal)
        return each.refusal;
    return each.in.failed || each.in.left ? "it has a malformed function" : NULL;
}

void ortet__side_stand_in(buffer *out, side_rewriter *self, side_call called, uint32_t parameters,
                          uint32_t slot) {
    buffer *body = &self->body;
    ortet__buffer_cut(body, 0);
    buffer_add_u8(body, 0); /* it has no locals */
    emit_load(body, called.word);
    emit_sum(body, TABLE_BASE, slot);
    buffer_add_u8(body, OP_I32_EQ);
    emit(body, OP_IF, TYPE_EMPTY);
    emit_sum(body, MEMORY_BASE, called.word);
    emit_call(body, OP_CALL_INDIRECT, (side_call){self->handler_type, self->handler_word});
    buffer_add_u8(body, OP_UNREACHABLE);
    buffer_add_u8(body, OP_END);
    for (uint32_t i = 0; i < parameters; i++)
        emit(body, OP_LOCAL_GET, i);
    emit_call(body, OP_CALL_INDIRECT, called);
    buffer_add_u8(body, OP_END);
    add_body(out, self);
}

void ortet__side_rewriter_free(side_rewriter *self) {
    FREE_BUFFERS(&self->tries, &self->catches, &self->open, &self->body);
}
