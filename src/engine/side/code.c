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

enum { OP_CATCH_ALL = 0x19, OP_I32_LOAD = 0x28, OP_I32_STORE = 0x36, OP_I32_EQ = 0x46 };
enum { CLAUSE_KEEPS = 1, CLAUSE_ALL = 2, WORD_ALIGNMENT = 2, MOST_LOCALS = 50000 };
#define NONE UINT32_MAX

/* A `try` of the input. The first stands for the function, to which one may delegate too. */
typedef struct try_plan {
    uint32_t catch_count, first_catch, last_catch;
    uint32_t delegate; /* the `try` that it passes exceptions to, over some handler; or NONE */
    uint32_t local;    /* counts the handlers around it */
    uint32_t landing;  /* the level of the block that takes what is delegated to it */
    bool is_delegated_to, is_rethrown;
} try_plan;

typedef struct catch_plan {
    uint32_t tag;            /* NONE for catch_all */
    uint32_t previous, next; /* of the same `try`, or NONE */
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
    const side_imports *imports;
    buffer *out;
    reader in;
    refusal refused;
    buffer tries, catches, open; /* of try_plan, catch_plan and frame */
    uint32_t level;              /* how many of the output's blocks are open */
    uint32_t tries_seen, exnrefs;
    bool has_table, has_delegate;
    uint32_t spare; /* a new i32 local, which the exnrefs follow */
} pass;

static try_plan *plan_at(const pass *self, uint32_t index) {
    return (try_plan *)(void *)self->tries.data + index;
}

static catch_plan *catch_at(const pass *self, uint32_t index) {
    return (catch_plan *)(void *)self->catches.data + index;
}

static size_t depth_of(const pass *self) {
    return self->open.length / sizeof(frame);
}

/* By a branch's label. If there is none, the pass fails and this is the function. */
static frame *frame_at(pass *self, uint64_t label) {
    self->in.failed |= label >= depth_of(self);
    return (frame *)(void *)self->open.data +
           (label < depth_of(self) ? depth_of(self) - 1 - label : 0);
}

static void push(pass *self, frame fresh) {
    ortet__buffer_add(&self->open, &fresh, sizeof fresh);
}

static void pop(pass *self) {
    ortet__buffer_cut(&self->open, (depth_of(self) - 1) * sizeof(frame));
}

static bool has_failed(const pass *self) {
    return self->in.failed || self->refused || self->tries.failed || self->catches.failed ||
           self->open.failed;
}

/* ---- The first pass. */

static void plan_try(pass *self, uint32_t handlers) {
    uint32_t index = (uint32_t)(self->tries.length / sizeof(try_plan));
    try_plan fresh = {.last_catch = NONE, .delegate = NONE, .local = handlers};
    ortet__buffer_add(&self->tries, &fresh, sizeof fresh);
    push(self, (frame){.plan = index, .guard = index, .handlers = handlers});
}

static bool is_try(const frame *each) {
    return each->plan && each->plan != NONE;
}

static void plan_catch(pass *self, instruction each) {
    uint64_t tag = each.opcode == OP_CATCH ? first_number(each.operands) : NONE;
    frame *top = frame_at(self, 0);
    self->in.failed |= !is_try(top) || (each.opcode == OP_CATCH && tag >= NONE);
    if (self->in.failed)
        return;
    try_plan *plan = plan_at(self, top->plan);
    catch_plan fresh = {(uint32_t)tag, plan->last_catch, NONE};
    uint32_t *link =
        plan->catch_count++ ? &catch_at(self, plan->last_catch)->next : &plan->first_catch;
    *link = plan->last_catch = (uint32_t)(self->catches.length / sizeof fresh);
    ortet__buffer_add(&self->catches, &fresh, sizeof fresh);
    top->is_in_handler = true;
    top->guard = frame_at(self, 1)->guard;
    top->handlers = plan->local + 1;
}

static void plan_delegate(pass *self, uint64_t label) {
    frame ended = *frame_at(self, 0);
    self->in.failed |= !is_try(&ended) || ended.is_in_handler;
    if (self->in.failed)
        return;
    pop(self);
    uint32_t target = frame_at(self, label)->guard;
    if (target == frame_at(self, 0)->guard)
        return;
    plan_at(self, ended.plan)->delegate = target;
    plan_at(self, target)->is_delegated_to = true;
}

static void plan_rethrow(pass *self, uint64_t label) {
    const frame *target = frame_at(self, label);
    self->in.failed |= !target->is_in_handler;
    if (self->in.failed)
        return;
    plan_at(self, target->plan)->is_rethrown = true;
    self->exnrefs = target->handlers > self->exnrefs ? target->handlers : self->exnrefs;
}

static void plan_instruction(pass *self, instruction each) {
    const frame *top = frame_at(self, 0);
    self->has_table |= each.opcode == OP_TRY_TABLE;
    self->has_delegate |= each.opcode == OP_DELEGATE;
    if (each.opcode == OP_TRY)
        plan_try(self, top->handlers);
    else if (each.opcode == OP_CATCH || each.opcode == OP_CATCH_ALL)
        plan_catch(self, each);
    else if (each.opcode == OP_DELEGATE)
        plan_delegate(self, first_number(each.operands));
    else if (each.opcode == OP_RETHROW)
        plan_rethrow(self, first_number(each.operands));
    else if (each.opcode == OP_END)
        pop(self);
    else if (opens_construct(each.opcode))
        push(self, (frame){.plan = NONE, .guard = top->guard, .handlers = top->handlers});
    else
        self->refused = each.obstacle;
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

static void write_call(pass *self, uint8_t opcode, uint64_t index) {
    if (index >= self->imports->call_count)
        emit(self->out, opcode, index);
    else
        emit_call(self->out, opcode == OP_CALL ? OP_CALL_INDIRECT : OP_RETURN_CALL_INDIRECT,
                  self->imports->calls[index]);
}

static void write_global(pass *self, uint8_t opcode, uint64_t index) {
    buffer *out = self->out;
    self->in.failed |= index >= self->imports->global_count;
    if (self->in.failed)
        return;
    side_global global = self->imports->globals[index];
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

static uint64_t move_label(void *user, uint64_t label) {
    pass *self = user;
    return self->level - frame_at(self, label)->level;
}

static uint32_t open_block(pass *self, uint8_t opcode, ortet_span type) {
    buffer_add_u8(self->out, opcode);
    ortet__buffer_add(self->out, type.data, type.length);
    return ++self->level;
}

static void close_block(pass *self) {
    buffer_add_u8(self->out, OP_END);
    self->level--;
}

static void open_landing(pass *self, try_plan *plan) {
    if (plan->is_delegated_to)
        plan->landing = open_block(self, OP_BLOCK, (ortet_span){(const char[]){TYPE_EXCEPTION}, 1});
}

/* A block for each catch, the last outermost, and a try_table whose clauses branch to their ends.
 * Clauses are tried in order. */
static void open_catches(pass *self, const try_plan *plan, ortet_span type) {
    buffer *out = self->out;
    for (uint32_t at = plan->last_catch; at != NONE; at = catch_at(self, at)->previous) {
        bool has_payload = catch_at(self, at)->tag != NONE;
        (void)open_block(self, OP_BLOCK, ortet_text(""));
        if (has_payload && plan->is_rethrown)
            ortet__add_signed_leb(out, self->imports->caught_type);
        else
            buffer_add_u8(out, has_payload         ? TYPE_I32
                               : plan->is_rethrown ? TYPE_EXCEPTION
                                                   : TYPE_EMPTY);
    }
    (void)open_block(self, OP_TRY_TABLE, type);
    ortet__add_leb(out, plan->catch_count);
    for (uint32_t at = plan->first_catch, label = 0; at != NONE; at = catch_at(self, at)->next) {
        uint32_t tag = catch_at(self, at)->tag;
        buffer_add_u8(out, (tag == NONE ? CLAUSE_ALL : 0) | (plan->is_rethrown ? CLAUSE_KEEPS : 0));
        if (tag != NONE)
            ortet__add_leb(out, tag);
        ortet__add_leb(out, label++);
    }
}

static void write_try(pass *self, ortet_span type) {
    frame fresh = {.plan = ++self->tries_seen};
    try_plan *plan = plan_at(self, fresh.plan);
    fresh.level = open_block(self, plan->delegate == NONE ? OP_BLOCK : OP_TRY_TABLE, type);
    if (plan->delegate != NONE) {
        ortet__add_leb(self->out, 1);
        emit(self->out, CLAUSE_ALL | CLAUSE_KEEPS,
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
        emit(self->out, OP_BR, self->level - top->level);
        close_block(self);
        buffer_add_u8(self->out, OP_THROW_REF);
    }
    if (plan->catch_count)
        close_block(self);
}

static void write_catch(pass *self) {
    frame *top = frame_at(self, 0);
    if (!top->is_in_handler)
        end_body(self, top);
    top->is_in_handler = true;
    emit(self->out, OP_BR, self->level - top->level);
    close_block(self);
    const try_plan *plan = plan_at(self, top->plan);
    if (plan->is_rethrown)
        emit(self->out, OP_LOCAL_SET, (uint64_t)self->spare + 1 + plan->local);
}

static void write_end(pass *self) {
    const frame *top = frame_at(self, 0);
    if (top->plan != NONE && !top->is_in_handler)
        end_body(self, top);
    close_block(self);
    pop(self);
}

static void write_rethrow(pass *self, uint64_t label) {
    const try_plan *plan = plan_at(self, frame_at(self, label)->plan);
    emit(self->out, OP_LOCAL_GET, (uint64_t)self->spare + 1 + plan->local);
    buffer_add_u8(self->out, OP_THROW_REF);
}

static void write_instruction(pass *self, instruction each) {
    if (each.opcode == OP_TRY)
        write_try(self, each.operands);
    else if (each.opcode == OP_CATCH || each.opcode == OP_CATCH_ALL)
        write_catch(self);
    else if (each.opcode == OP_DELEGATE || each.opcode == OP_END)
        write_end(self);
    else if (each.opcode == OP_RETHROW)
        write_rethrow(self, first_number(each.operands));
    else if (each.opcode == OP_CALL || each.opcode == OP_RETURN_CALL)
        write_call(self, each.opcode, first_number(each.operands));
    else if (each.opcode == OP_GLOBAL_GET || each.opcode == OP_GLOBAL_SET)
        write_global(self, each.opcode, first_number(each.operands));
    else if (has_labels(each.opcode))
        ortet__add_relabelled(self->out, each, move_label, self);
    else
        emit_copy(self->out, each);
    if (opens_construct(each.opcode))
        push(self, (frame){.plan = NONE, .level = ++self->level});
}

/* ---- Whole functions. */

/* Returns them as they are written. */
static ortet_span read_locals(pass *self, uint64_t groups, uint32_t parameters) {
    reader start = self->in;
    uint64_t total = parameters;
    for (; groups > 0 && !self->in.failed; groups--) {
        uint64_t count = ortet__read_leb(&self->in);
        total += count;
        self->in.failed |= count > MOST_LOCALS || total > MOST_LOCALS;
        (void)ortet__skip_type(&self->in);
    }
    self->spare = (uint32_t)total;
    return reader_since(start, &self->in);
}

refusal ortet__side_function(buffer *out, const side_imports *imports, ortet_span body,
                             uint32_t parameters) {
    pass self = {.imports = imports, .out = out, .in = reader_of(body)};
    uint64_t groups = ortet__read_leb(&self.in);
    ortet_span locals = read_locals(&self, groups, parameters);
    const reader code = self.in;
    for (plan_try(&self, 0); depth_of(&self) && !has_failed(&self);)
        plan_instruction(&self, read_instruction(&self.in));
    /* No compiler writes both, and a delegate would have to get past the table's clauses. */
    if (self.has_table && self.has_delegate)
        self.refused = "it mixes the two encodings of exceptions";
    if (!has_failed(&self) && !self.in.left) {
        ortet__add_leb(out, groups + 1 + (self.exnrefs > 0));
        buffer_add_span(out, locals);
        emit(out, 1, TYPE_I32);
        if (self.exnrefs) {
            ortet__add_leb(out, self.exnrefs);
            buffer_add_u8(out, TYPE_EXCEPTION);
        }
        self.in = code;
        push(&self, (frame){0});
        for (open_landing(&self, plan_at(&self, 0)); depth_of(&self) && !has_failed(&self);)
            write_instruction(&self, read_instruction(&self.in));
    }
    out->failed |= FREE_BUFFERS(&self.tries, &self.catches, &self.open);
    if (self.refused)
        return self.refused;
    return self.in.failed || self.in.left ? "it has a malformed function" : NULL;
}

void ortet__side_stand_in(buffer *out, const side_imports *imports, side_call called,
                          uint32_t parameters, uint32_t slot) {
    buffer_add_u8(out, 0); /* it has no locals */
    emit_load(out, called.word);
    emit_sum(out, TABLE_BASE, slot);
    buffer_add_u8(out, OP_I32_EQ);
    emit(out, OP_IF, TYPE_EMPTY);
    emit_sum(out, MEMORY_BASE, called.word);
    emit_call(out, OP_CALL_INDIRECT, imports->handler);
    buffer_add_u8(out, OP_UNREACHABLE);
    buffer_add_u8(out, OP_END);
    for (uint32_t i = 0; i < parameters; i++)
        emit(out, OP_LOCAL_GET, i);
    emit_call(out, OP_CALL_INDIRECT, called);
    buffer_add_u8(out, OP_END);
}
