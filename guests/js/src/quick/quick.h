/* Short ways through QuickJS for the common cases, which tuning.py makes it try first. Each gives
 * the result of the long way, or declines before it has had any effect.
 *
 * quickjs.c includes this file after its types, and engine.c includes the others after quickjs.c.
 */

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* What a function that gives a value returns when it declines. */
#define DECLINED JS_UNINITIALIZED
#define RETURN_UNLESS_DECLINED(attempt) \
    do {                                \
        JSValue quickly = (attempt);    \
        if (quickly != DECLINED)        \
            return quickly;             \
    } while (0)

struct CodeContext;
struct JSONStringifyContext;

/* ---- ../engine/memory.h */
ALWAYS_INLINE void release_value(JSContext *ctx, JSValue value);
ALWAYS_INLINE void *reuse_block(JSRuntime *rt, size_t size);
ALWAYS_INLINE bool keep_block(JSRuntime *rt, void *block);

/* ---- objects.h */
static JSProperty *add_property_slowly(JSContext *ctx, JSObject *object, JSAtom name, int flags);
static void keep_empty_shape(JSRuntime *rt, JSShape *shape);
static void forget_transitions(JSRuntime *rt);
ALWAYS_INLINE bool is_new_property(JSValueConst object, JSAtom name, int flags);
ALWAYS_INLINE int define_new(JSContext *ctx, JSValueConst object, JSAtom name, JSValue value,
                             int flags);
static JSValue list_record(JSContext *ctx, JSValueConst value, int flags, int kind);

/* ---- arrays.h */
ALWAYS_INLINE JSObject *as_dense_array(JSValueConst value);
static JSValue new_array_like(JSContext *ctx, JSValueConst model, JSValueConst length);
static JSValue pop_item(JSValueConst value, bool is_first);
static int lengthen(JSContext *ctx, JSValueConst value, int64_t length);
static void move_items(JSContext *ctx, JSValue *items, int to, int from, int count);
static bool start_array_loop(JSContext *ctx, JSValue *top);
ALWAYS_INLINE bool is_array_loop(const JSValue *loop);
ALWAYS_INLINE int step_array_loop(JSContext *ctx, JSValue *loop, JSValue *out);

/* ---- numbers.h */
static double remainder_of(double a, double b);
static double parse_decimal(const char *text, int radix, int flags);
static JSValue format_decimal(JSContext *ctx, double number, int radix, int places, int flags);
static JSValue format_iso_date(JSContext *ctx, const double *fields);

/* ---- search.h */
static int skip_to_character(JSString *text, int c, int from);
static int skip_ascii(const uint8_t *bytes, int length);

/* ---- strings.h */
static JSValue letters[128];
static JSValue append_string(JSContext *ctx, JSValue text, JSValue tail, int doomed);
static JSValue join_template(JSContext *ctx, JSValueConst first, int count, JSValueConst *rest);
static JSValue change_ascii_case(JSContext *ctx, JSValueConst value, bool to_lower);

/* ---- steps.h */
ALWAYS_INLINE JSValue call_any(JSContext *ctx, JSValueConst function, JSValueConst self, int count,
                               JSValueConst *arguments);
ALWAYS_INLINE int compare_simply(JSContext *ctx, int op, JSValue a, JSValue b);
ALWAYS_INLINE bool combine_bits(JSValue *top, int op);
ALWAYS_INLINE bool divide_numbers(JSValue *top);
ALWAYS_INLINE int truth_of(JSContext *ctx, JSValue value);
ALWAYS_INLINE JSObject *first_holder(JSContext *ctx, JSValueConst value, JSAtom name);
ALWAYS_INLINE bool replace_with_length(JSContext *ctx, JSValue *slot);
ALWAYS_INLINE JSValue get_item(JSContext *ctx, JSValueConst holder, JSValue key);
ALWAYS_INLINE JSValue literal(JSContext *ctx, JSAtom text);
ALWAYS_INLINE bool put_number(JSObject *array, uint32_t index, JSValueConst value);
static int count_doomed(JSContext *ctx, const uint8_t *pc, JSValue *top, JSValue *locals,
                        JSVarRef **captured);
static void drop_early_values(struct JSFunctionDef *script);
static bool fuse_checked_store(struct CodeContext *code, int at, DynBuf *out,
                               struct JSFunctionDef *function, int line, int column);

/* ---- patterns.h */
static JSValue compile_pattern(JSContext *ctx, JSValueConst source, JSValueConst flags);
static JSValue test_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue match_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst subject);
static JSValue split_by_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst *arguments);
static JSValue replace_pattern(JSContext *ctx, JSValueConst regexp, JSValueConst *arguments);

/* ---- json.h */
static bool write_plain_json(struct JSONStringifyContext *job, JSValueConst value,
                             JSValueConst indent);
