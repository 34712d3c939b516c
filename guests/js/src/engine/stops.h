/* Where the host's stop may strike.
 *
 * It runs no `finally`, and so leaves half done whatever it cuts short. That is the user's concern
 * in the user's own code. Elsewhere it is put off, and if that does not help, the run is rolled
 * back. So is a run that leaves behind a promise which nothing will settle. */

static struct stop_state {
    patience left;
    bool did_damage;
} stop;

static inline void count_pending(int change) {
    hot.pending_promises += change;
}

void engine_begin_run(void) {
    if (engine_stop)
        stop = (struct stop_state){0};
    engine_stop = 0;
    hot.pending_before_run = hot.pending_promises;
}

static bool is_package_or_loader(JSContext *ctx, const JSFunctionBytecode *code) {
    char buffer[1024];
    const char *file = JS_AtomGetStr(ctx, buffer, sizeof buffer, code->filename);
    return strstr(file, "/node_modules/") || !strncmp(file, "/opt/", 5) ||
           !strncmp(file, "node:modules", 12);
}

static bool holds_running_generator(JSValueConst variables) {
    JSObject *object = JS_VALUE_GET_OBJ(variables);
    for (int i = 0; i < object->shape->prop_count; i++) {
        JSShapeProperty *property = &get_shape_prop(object->shape)[i];
        if (property->atom == JS_ATOM_NULL || (property->flags & JS_PROP_TMASK))
            continue;
        JSGeneratorData *plain = JS_GetOpaque(object->prop[i].u.value, JS_CLASS_GENERATOR);
        JSAsyncGeneratorData *async =
            JS_GetOpaque(object->prop[i].u.value, JS_CLASS_ASYNC_GENERATOR);
        if ((plain && plain->state == JS_GENERATOR_STATE_EXECUTING) ||
            (async && async->state == JS_ASYNC_GENERATOR_STATE_EXECUTING))
            return true;
    }
    return false;
}

/* What the stop would end, on its way out. */
typedef enum damage {
    DAMAGE_NONE,
    DAMAGE_GENERATOR, /* one that probably nothing else refers to */
    DAMAGE_LASTING, /* a call of lib/ or of a package, a require, or a generator that has a name */
} damage;

/* lib/ is ready for a stop in its waits, and in the user's functions that it calls. */
static damage damage_from_here(JSContext *ctx, bool is_waiting) {
    damage found = DAMAGE_NONE;
    bool is_innermost = !is_waiting;
    for (JSStackFrame *frame = ctx->rt->current_stack_frame; frame; frame = frame->prev_frame) {
        JSFunctionBytecode *code = JS_GetFunctionBytecode(frame->cur_func);
        if (!code)
            continue;
        if ((is_innermost && !is_users(ctx, code)) || is_package_or_loader(ctx, code))
            return DAMAGE_LASTING;
        is_innermost = false;
        if (code->func_kind & JS_FUNC_GENERATOR)
            found = DAMAGE_GENERATOR;
    }
    bool has_name = found && (holds_running_generator(ctx->global_var_obj) ||
                              holds_running_generator(ctx->global_obj));
    return has_name ? DAMAGE_LASTING : found;
}

/* The limit of node:vm. The clock is read at fixed counts, so a repeated run ends at the same
 * place. */
static struct time_limit {
    uint64_t deadline;
    uint32_t looks;
    bool has_passed;
} time_limit;

static bool is_out_of_time(void) {
    enum { LOOKS_PER_READING = 1024 };
    if (!time_limit.has_passed && ++time_limit.looks % LOOKS_PER_READING == 0)
        time_limit.has_passed = js__hrtime_ns() >= time_limit.deadline;
    return time_limit.has_passed;
}

JSValue engine_call_within(JSContext *ctx, bool *has_timed_out, JSValueConst function,
                           uint64_t nanoseconds) {
    struct time_limit outer = time_limit;
    uint64_t deadline = js__hrtime_ns() + nanoseconds;
    *has_timed_out = false;
    if (outer.deadline && outer.deadline <= deadline)
        return JS_Call(ctx, function, JS_UNDEFINED, 0, NULL);
    time_limit = (struct time_limit){.deadline = deadline};
    engine_attention.is_timed = true;
    JSValue result = JS_Call(ctx, function, JS_UNDEFINED, 0, NULL);
    *has_timed_out = time_limit.has_passed && !engine_stop;
    time_limit = outer;
    engine_attention.is_timed = outer.deadline != 0;
    if (!*has_timed_out)
        return result;
    JS_FreeValue(ctx, JS_IsException(result) ? JS_GetException(ctx) : result);
    return JS_UNDEFINED;
}

int engine_run_jobs_of(JSContext *realm) {
    struct list_head *jobs = &realm->rt->job_list;
    for (struct list_head *link = jobs->next; link != jobs; link = link->next) {
        if (list_entry(link, JSJobEntry, link)->ctx != realm)
            continue;
        list_del(link);
        list_add(link, jobs);
        if (JS_ExecutePendingJob(realm->rt, &(JSContext *){NULL}) < 0)
            return -1;
        link = jobs;
    }
    return 0;
}

static int should_stop(JSRuntime *rt, void *opaque) {
    if (!engine_stop)
        return engine_attention.is_timed && is_out_of_time();
    if (engine_stop != STOP_INTERRUPTED)
        return true;
    damage found = damage_from_here(opaque, false);
    if (found != DAMAGE_NONE && patience_lasts(&stop.left))
        return false;
    stop.did_damage = found == DAMAGE_LASTING;
    engine_stop |= STOP_THROWN;
    return true;
}

JSValue engine_throw_stop(JSContext *ctx) {
    if (engine_stop == STOP_INTERRUPTED)
        stop.did_damage = damage_from_here(ctx, true) == DAMAGE_LASTING;
    engine_stop |= STOP_THROWN;
    JS_ThrowInterrupted(ctx);
    return JS_EXCEPTION;
}

bool engine_stop_did_damage(JSContext *ctx) {
    if (stop.did_damage || has_unfinished_module(ctx))
        return true;
    engine_sweep_modules(ctx);
    if (hot.pending_promises > hot.pending_before_run)
        JS_RunGC(ctx->rt);
    return hot.pending_promises > hot.pending_before_run;
}
