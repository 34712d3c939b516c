/* A whole guest in one file: a calculator in reverse Polish notation. guests/abi.h is the contract.
 *
 *   2 3 +      numbers, and + - * /        7 =x x    store and load a variable
 *   print      write the top number        random    a number from the host
 *   @answer    run /opt/rpn/answer.rpn     forever   loop until the host says stop
 *   peek       read memory at an address, which traps if there is none
 *
 * All its state is in plain globals, and so forks and rolls back with no help from this code. */
#include "abi.h"
#include "common/wire.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_STACK = 64, MAX_VARIABLES = 64, MAX_WORD = 32, MAX_IMPORT = 1024 };

static struct variable {
    char name[MAX_WORD];
    int64_t value;
} variables[MAX_VARIABLES];

static int64_t stack[MAX_STACK];
static size_t depth;
static volatile uint32_t stop;

static struct {
    const char *kind, *type; /* NULL until the run fails */
    char message[128];
    uint32_t line;
} failure;

static void fail(const char *type, const char *message, const char *word) {
    if (failure.kind)
        return;
    failure.kind = stop ? "interrupted" : "exception";
    failure.type = type;
    snprintf(failure.message, sizeof failure.message, "%s%s", message, word);
}

static void push(int64_t value) {
    if (depth < MAX_STACK)
        stack[depth++] = value;
    else
        fail("StackError", "the stack is full", "");
}

static int64_t pop(void) {
    if (depth > 0)
        return stack[--depth];
    fail("StackError", "the stack is empty", "");
    return 0;
}

/* The variable of that name, else an unused one, else NULL. */
static struct variable *find(const char *name) {
    for (struct variable *at = variables; at < variables + MAX_VARIABLES; at++) {
        if (!at->name[0] || strcmp(at->name, name) == 0)
            return at;
    }
    return NULL;
}

static void store(const char *name, int64_t value) {
    struct variable *variable = find(name);
    if (!variable || strlen(name) >= MAX_WORD) {
        fail("NameError", "no room for ", name);
    } else if (!failure.kind) {
        snprintf(variable->name, MAX_WORD, "%s", name);
        variable->value = value;
    }
}

static void load(const char *name) {
    const struct variable *variable = find(name);
    if (variable && variable->name[0])
        push(variable->value);
    else
        fail("NameError", "unknown word ", name);
}

static void calculate(char sign) {
    int64_t right = pop(), left = pop(), result = 0;
    bool bad = sign == '+'   ? __builtin_add_overflow(left, right, &result)
               : sign == '-' ? __builtin_sub_overflow(left, right, &result)
               : sign == '*' ? __builtin_mul_overflow(left, right, &result)
                             : right == 0 || (left == INT64_MIN && right == -1);
    if (bad)
        fail("MathError", "overflow, or division by zero", "");
    else
        push(sign == '/' ? left / right : result);
}

static void run_text(const char *text, bool imported);

static void import(const char *name) {
    char path[2 * MAX_WORD], text[MAX_IMPORT] = {0};
    snprintf(path, sizeof path, "/opt/rpn/%s.rpn", name);
    FILE *file = fopen(path, "r");
    if (file && fread(text, 1, sizeof text, file) < sizeof text)
        run_text(text, true);
    else
        fail("ImportError", "cannot read ", path);
    if (file)
        fclose(file);
}

static void run_word(const char *word, bool imported) {
    char *rest;
    int64_t number = strtoll(word, &rest, 10);
    if (!*rest) {
        push(number);
    } else if (!word[1] && strchr("+-*/", word[0])) {
        calculate(word[0]);
    } else if (word[0] == '=' && word[1]) {
        store(word + 1, pop());
    } else if (word[0] == '@' && !imported) {
        import(word + 1);
    } else if (strcmp(word, "print") == 0) {
        number = pop();
        if (!failure.kind)
            dprintf(STDOUT_FILENO, "%" PRId64 "\n", number); /* unbuffered, as the ABI asks */
    } else if (strcmp(word, "random") == 0) {
        getentropy(&number, sizeof number);
        push(number);
    } else if (strcmp(word, "peek") == 0) {
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): 0 is an address like any other
        push(*(const volatile uint8_t *)(uintptr_t)pop());
    } else if (strcmp(word, "forever") == 0) {
        while (!stop) {
        }
        fail("Stopped", "the host stopped the run", "");
    } else {
        load(word);
    }
}

static void run_text(const char *text, bool imported) {
    while (*text && !failure.kind) {
        size_t length = strcspn(text, " \t\r\n");
        char word[MAX_WORD] = {0};
        if (length >= MAX_WORD)
            fail("SyntaxError", "a word is too long", "");
        else if (length > 0)
            run_word(memcpy(word, text, length), imported);
        else if (*text == '\n' && !imported)
            failure.line++;
        text += length ? length : 1;
    }
}

static void set_inputs(const uint8_t *at) {
    for (uint32_t pairs = wire_next(&at).count; pairs > 0 && !failure.kind; pairs--) {
        wire_item name = wire_next(&at), value = wire_next(&at);
        if (name.tag == ORTET_WIRE_STRING && value.tag == ORTET_WIRE_INT)
            store(name.as.data, value.as.integer);
        else
            fail("TypeError", "inputs must be integers", "");
    }
}

static void put_field(wire_writer *to, const char *key, const char *text) {
    wire_put_string(to, key);
    wire_put_string(to, text);
}

static void reply(void) {
    wire_writer message = {0};
    char text[256];
    wire_put_count(&message, ORTET_WIRE_MAP, failure.kind ? 1 : depth > 0 ? 2 : 0);
    if (failure.kind) {
        snprintf(text, sizeof text, "line %" PRIu32 ": %s: %s\n", failure.line, failure.type,
                 failure.message);
        wire_put_string(&message, "error");
        wire_put_count(&message, ORTET_WIRE_MAP, 5);
        put_field(&message, "kind", failure.kind);
        put_field(&message, "type", failure.type);
        put_field(&message, "message", failure.message);
        put_field(&message, "traceback", text);
        wire_put_string(&message, "line");
        wire_put_int(&message, failure.line);
    } else if (depth > 0) {
        snprintf(text, sizeof text, "%" PRId64, stack[depth - 1]);
        put_field(&message, "text", text);
        wire_put_string(&message, "value");
        wire_put_int(&message, stack[depth - 1]);
    }
    if (!message.failed)
        ortet_reply(message.data, message.length);
    free(message.data);
}

int32_t ortet_init(void) {
    return 0;
}

const ortet_stop_table *ortet_stop_flags(void) {
    static const ortet_stop_table table = {1, {{&stop, 1}}};
    return &table;
}

void ortet_eval(uint32_t length, uint32_t flags) {
    (void)flags; /* There is no generator to reseed: every number comes from the host. */
    stop = 0;
    depth = 0;
    failure.kind = NULL;
    failure.line = 1;
    uint8_t *request = malloc(length);
    if (!request)
        return;
    ortet_take(request, length);
    const uint8_t *inputs = wire_find(request, "inputs"), *code = wire_find(request, "code");
    if (inputs)
        set_inputs(inputs);
    if (code)
        run_text(wire_next(&code).as.data, false);
    free(request);
    reply();
}
