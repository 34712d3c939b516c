/* Whether typed code needs more lines. Each language's own parser is asked, in a sandbox that is
 * then thrown away.
 *
 * Python can simply tell. Any other parser that fails is asked again with one more line. If it then
 * says something else, it had not yet found a fault in the text itself. */
#include "cli.h"

#include <stdlib.h>
#include <string.h>

static const char python_probe[] = "import ast, codeop, sys\n"
                                   "check = codeop.CommandCompiler()\n"
                                   "check.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT\n"
                                   "check(sys.stdin.read()) is None\n";

static const struct probe {
    const char *language;
    const char *code; /* reads the text from its input, unless `is_prefix` */
    bool is_prefix;   /* it goes before the text, and ends the run once all has been parsed */
    const char *more; /* closes any open quotation or comment */
} probes[] = {
    {"python", python_probe, false, NULL},
    {"js", "throw 0;", true, "\n// */ `\n"},
    {"ts", "throw 0;", true, "\n// */ `\n"},
    {"shell", "bash -n", false, "\n'\"`\n"},
};

/* NULL if the host fails. The code is then simply run, which reports the same. */
static ortet_result *ask(ortet_runtime *runtime, const struct probe *probe, const char *text,
                         const char *more) {
    char *whole = format_new("%s%s", text, more);
    char *code = format_new("%s%s\n", probe->code, probe->is_prefix ? whole : "");
    ortet_request request = {.size = sizeof request,
                             .language = probe->language,
                             .code = ortet_text(code),
                             .input = ortet_text(whole)};
    ortet_sandbox *scratch;
    ortet_result *result = NULL;
    if (ortet_sandbox_new(&scratch, runtime, NULL, NULL) == ORTET_OK)
        ortet_run(&result, scratch, &request, NULL);
    ortet_sandbox_free(scratch);
    free(code);
    free(whole);
    return result;
}

/* The parser's first complaint and its line, to be freed. Further lines may quote the code. */
static char *complaint_of(const ortet_result *result, const struct probe *probe) {
    const ortet_failure *error = result && probe->is_prefix ? result->error : NULL;
    const char *text = error ? error->message.data : result ? result->err.data : NULL;
    if (!text || !*text)
        return NULL;
    return format_new("%u %.*s", error ? error->line : 0, (int)strcspn(text, "\n"), text);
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
    ortet_result *first = probe < end ? ask(runtime, probe, text, "") : NULL;
    bool unfinished = first && first->value->type == ORTET_BOOL && first->value->as.boolean;
    char *before = first && probe->more ? complaint_of(first, probe) : NULL;
    if (before) {
        ortet_result *second = ask(runtime, probe, text, probe->more);
        char *after = complaint_of(second, probe);
        unfinished = second && (!after || strcmp(before, after) != 0);
        free(after);
        ortet_result_free(second);
    }
    free(before);
    ortet_result_free(first);
    return unfinished;
}
