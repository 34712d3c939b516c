/* QuickJS and our additions to it, which need its private types and so share its translation unit.
 * patches.py makes quickjs.c call the functions declared here. */
#include "engine.h"

#include <math.h>
#include <unistd.h>

#include "../../common/patience.h"
#include "../../common/reserve.h"
#include "engine/atomics.h"
#include "engine/math.h"

struct JSParseState;
struct JSFunctionBytecode;
struct JSFunctionDef;
struct JSONParseRecord;
struct JSString;
struct ValueSlot;
struct array_sort_context;
struct TA_sort_context;

#define EVAL_FLAG_SCRIPT (1 << 8)

/* What the parser learns about the script that it is compiling. */
static struct script_source {
    char *imports; /* the import statements, each on its own line of the script */
    size_t imports_length;
    int imports_lines;
    int statements; /* at the top level, apart from imports and directives */
    bool awaits, may_call;
    const struct JSParseState *parser; /* of any code, while its functions are being made */
} compiling;

/* The parts of a match, after the whole of it and its first nine groups. */
enum { MATCH_LAST_GROUP = 10, MATCH_BEFORE, MATCH_AFTER, MATCH_INPUT };

struct name_index {
    int *entries;
    int size, count; /* a power of two, and the declarations that it has seen */
};

static bool find_indexed_global(int *out, struct JSFunctionDef *fd, JSAtom name);
static bool find_indexed_variable(int *out, struct JSFunctionDef *fd, JSAtom name);
static inline bool is_golden(const void *block);
static JSRuntime *place_runtime(void);
static JSContext *place_context(void);
static inline void *nursery_take(int size_class);
static inline bool nursery_give(void *block);
static void collect_garbage(JSRuntime *rt);
static inline void count_pending(int change);
static void note_new_module(void);
static void forget_module(JSContext *ctx, JSModuleDef *module);
static void seed_if_needed(JSContext *ctx);
static bool is_users(JSContext *ctx, const struct JSFunctionBytecode *code);
static bool capture_stack(JSContext *ctx, JSValueConst error, JSValueConst above, const char *file,
                          int line, int column, int flags);
static const char *v8_wording(const char *format);
static const char *wording_at_the_end(const char *format);
static void name_culprit(JSContext *ctx, struct JSFunctionBytecode *code, const uint8_t *pc,
                         JSValueConst top);
static JSValue parse_json(JSContext *ctx, JSValueConst text, const char *utf8, size_t length,
                          struct JSONParseRecord *record);
static int refuse_redeclaration(struct JSParseState *s, JSAtom name);
static int parse_top_level(struct JSParseState *s);
static void find_source_position(const struct JSParseState *s, int *line, int *column);
static void take_source_positions(struct JSFunctionDef *function);
static bool is_script_frame(JSContext *ctx);
static int redeclare(JSContext *ctx, JSAtom name, int flags);
static int add_foreign_export(JSContext *ctx, JSModuleDef *module, JSAtom name);
static int close_foreign(JSContext *ctx, JSModuleDef *module);
static int close_star_sources(JSContext *ctx, JSModuleDef *module);
static bool starts_attributes(struct JSParseState *s);
static void sort_slots(struct ValueSlot *items, int count, struct array_sort_context *order);
static void sort_indices(uint32_t *indices, uint32_t count, struct TA_sort_context *order);
static JSValue parse_date(JSContext *ctx, JSValueConst value);
static void note_match(JSContext *ctx, struct JSString *text, uint8_t **captures, int count);
static JSValue get_match_part(JSContext *ctx, JSValueConst self, int part);
static JSValue ignore_match_part(JSContext *ctx, JSValueConst self, JSValueConst value, int part);

#include "quickjs.c" /* NOLINT(bugprone-suspicious-include) */

#include "engine/memory.h"

#include "quick/arrays.h"
#include "quick/objects.h"

#include "quick/json.h"
#include "quick/numbers.h"
#include "quick/patterns.h"
#include "quick/search.h"
#include "quick/steps.h"
#include "quick/strings.h"

#include "engine/dates.h"
#include "engine/declarations.h"
#include "engine/foreign.h"
#include "engine/matches.h"
#include "engine/modules.h"
#include "engine/positions.h"
#include "engine/reflection.h"
#include "engine/script.h"
#include "engine/sort.h"
#include "engine/stack.h"
#include "engine/stops.h"
#include "engine/wording.h"

/* QuickJS watches only the stack in linear memory. Its parser uses up to 18 times as much of the
 * host's, which is 96 MiB. recipe.py links a stack that is a little larger than this. */
#define STACK_LIMIT (4u << 20)

volatile union engine_attention engine_attention;
volatile uint32_t engine_reseed_is_due;
JSValue (*engine_wrap_reaction)(JSContext *ctx, JSValueConst handler);

JSContext *engine_new(void) {
    JSRuntime *rt = JS_NewRuntime2(&allocator, NULL);
    JSContext *ctx = rt ? JS_NewContext(rt) : NULL;
    if (ctx) {
        JS_SetMaxStackSize(ctx->rt, STACK_LIMIT);
        JS_SetInterruptHandler(ctx->rt, should_stop, ctx);
        JS_SetCanBlock(ctx->rt, true);
        prepare_stacks(ctx);
        make_letters(ctx);
    }
    return ctx;
}

void engine_forget_seed(JSContext *ctx) {
    ctx->random_state = 0;
}

static void seed_if_needed(JSContext *ctx) {
    if (ctx->random_state != 0 && !engine_reseed_is_due)
        return;
    engine_reseed_is_due = 0;
    if (getentropy(&ctx->random_state, sizeof ctx->random_state) != 0)
        abort();
    ctx->random_state |= 1;
}

void engine_drop_jobs(JSContext *ctx) {
    while (!list_empty(&ctx->rt->job_list)) {
        JSJobEntry *job = list_entry(ctx->rt->job_list.next, JSJobEntry, link);
        list_del(&job->link);
        for (int i = 0; i < job->argc; i++)
            JS_FreeValue(ctx, job->argv[i]);
        js_free(ctx, job);
    }
}
