/* Whether typed code needs more lines. Each language's own parser is asked, in a sandbox that is
 * then thrown away. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const char python_probe[] = "import ast, codeop, sys\n"
                                   "check = codeop.CommandCompiler()\n"
                                   "check.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT\n"
                                   "if check(sys.stdin.read()) is None:\n"
                                   "    sys.stderr.write('end of input')\n";

static const struct probe {
    const char *language;
    const char *code; /* reads the text from its input, unless `is_prefix` */
    bool is_prefix;   /* it goes before the text, and ends the run once all has been parsed */
} probes[] = {
    {"python", python_probe, false},
    {"js", "throw 0;", true},
    {"ts", "throw 0;", true},
    {"shell", "bash -n", false},
};

/* Only the first line is the parser's own. Others may quote the code. */
static bool says_ended_early(ortet_span text) {
    const char *end = text.length ? memchr(text.data, '\n', text.length) : NULL;
    text.length = end ? (size_t)(end - text.data) : text.length;
    static const char *const signs[] = {"end of input", "end of file", "end-of-file",
                                        "unexpected EOF", "end of comment"};
    for (size_t i = 0; text.data && i < COUNT_OF(signs); i++) {
        if (memmem(text.data, text.length, signs[i], strlen(signs[i])))
            return true;
    }
    return false;
}

/* An empty line follows the text. QuickJS blames the start of an open comment or template. */
static bool fails_at_the_end(const ortet_failure *error, const char *text) {
    uint32_t lines = 1;
    for (; *text; text++)
        lines += *text == '\n';
    return error && (error->line > lines || says_ended_early(error->message));
}

static bool ends_with_escape(const char *text) {
    size_t length = strlen(text), count = 0;
    while (count < length && text[length - 1 - count] == '\\')
        count++;
    return count % 2;
}

bool is_unfinished(ortet_runtime *runtime, const char *language, const char *text) {
    if (ends_with_escape(text))
        return true;
    const struct probe *probe = probes, *end = probes + COUNT_OF(probes);
    while (probe < end && strcmp(probe->language, language) != 0)
        probe++;
    if (probe == end)
        return false;
    char *code = format_new("%s%s\n", probe->code, probe->is_prefix ? text : "");
    ortet_request request = {.size = sizeof request,
                             .language = language,
                             .code = ortet_text(code),
                             .input = ortet_text(text)};
    ortet_sandbox *scratch;
    ortet_result *result = NULL;
    /* After any failure here the code is simply run, which reports the same. */
    if (ortet_sandbox_new(&scratch, runtime, NULL, NULL) == ORTET_OK)
        ortet_run(&result, scratch, &request, NULL);
    bool unfinished = result && (probe->is_prefix ? fails_at_the_end(result->error, text)
                                                  : says_ended_early(result->err));
    ortet_result_free(result);
    ortet_sandbox_free(scratch);
    free(code);
    return unfinished;
}
