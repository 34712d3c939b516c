/* A journal as one web page. The page has no script and may load nothing. All that came from a
 * guest is escaped, and its HTML is shown in frames that can do nothing. */
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Of each text; the rest is counted. A browser cannot show hundreds of megabytes. */
enum { MOST_TEXT = 256 << 10, MOST_CALLS = 1000, MOST_INDENT = 12, MOST_LABEL = 60 };

static const char head[] =
    "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; "
    "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
    "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--line:#8884;--soft:#8881;--good:#1a7f37;--bad:#cf222e;"
    "--wait:#9a6700}\n"
    "@media(prefers-color-scheme:dark){:root{--good:#56d364;--bad:#ff7b72;--wait:#e3b341}}\n"
    "body{margin:0;font:14px/1.45 system-ui,sans-serif;display:grid;"
    "grid-template-columns:340px minmax(0,1fr)}\n"
    "nav{position:sticky;top:0;height:100vh;overflow:auto;box-sizing:border-box;padding:16px;"
    "border-right:1px solid var(--line)}\n"
    "@media(max-width:760px){body{display:block}nav{position:static;height:auto}}\n"
    "h1{font-size:18px;margin:0;overflow-wrap:anywhere}h2{font-size:14px;margin:0}\n"
    "nav a,nav b{display:block;white-space:nowrap;overflow:hidden;text-overflow:ellipsis;"
    "padding:1px 6px;margin-left:calc(var(--depth)*14px);border-left:2px solid var(--line)}\n"
    "nav a{color:inherit;text-decoration:none}nav a:hover{background:var(--soft)}\n"
    "nav b{margin-top:4px}main{padding:16px;max-width:960px}\n"
    "article{border:1px solid var(--line);border-radius:6px;margin-bottom:16px;padding:12px}\n"
    "article:target{outline:2px solid #0969da}\n"
    "header{display:flex;flex-wrap:wrap;gap:12px;align-items:baseline}\n"
    "small{font-size:12px;opacity:.7}h3{font-size:12px;opacity:.7;margin:10px 0 2px}\n"
    "pre,code{font:12.5px/1.4 ui-monospace,monospace}\n"
    "pre{margin:0;white-space:pre-wrap;overflow-wrap:anywhere;max-height:28em;overflow:auto}\n"
    ".code{background:var(--soft);padding:8px;margin-top:8px;border-radius:4px}\n"
    ".ok{color:var(--good)}.failed,.denied{color:var(--bad)}.paused,.pending,.open{color:var(--"
    "wait)}\n"
    "img{max-width:100%;background:#fff}iframe{width:100%;height:14em;box-sizing:border-box;"
    "resize:vertical;border:1px solid var(--line);background:#fff;color-scheme:light}\n"
    "table{border-collapse:collapse;width:100%}\n"
    "td{border-top:1px solid var(--line);padding:3px 12px 3px 0;vertical-align:top}\n"
    "td:last-child{width:100%}\n"
    "</style>\n";

/* A sandbox or one of its runs: a line of the fork tree. */
typedef struct node {
    char *label;                                  /* HTML; NULL for a sandbox */
    size_t first_child, last_child, next, parent; /* 0 for none, since node 0 is the root */
    uint64_t sandbox;
} node;

struct page {
    FILE *runs;
    char *text;
    size_t length;
    node *nodes;
    size_t node_count;
    size_t *node_of; /* by the sandbox's number */
    size_t known;
    uint64_t run_count, sandbox_count, failures;
    double duration;
};

static void put_escaped(FILE *to, ortet_span text, size_t most) {
    size_t length = text.length < most ? text.length : most;
    while (length && length < text.length && (text.data[length] & 0xc0) == 0x80)
        length--;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte && strchr("<>&\"'", byte))
            fprintf(to, "&#%u;", byte);
        else if (byte < ' ' && byte != '\n' && byte != '\t' && byte != '\r')
            fprintf(to, "&#%u;", 0x2400u + byte); /* its picture */
        else
            fputc(byte, to);
    }
}

static void put_block(FILE *to, const char *title, const char *class, ortet_span text) {
    if (!text.length)
        return;
    if (title)
        fprintf(to, "<h3>%s</h3>", title);
    /* A parser drops the first line end in a <pre>. */
    fprintf(to, "<pre class=\"%s\">\n", class);
    put_escaped(to, text, MOST_TEXT);
    fputs("</pre>", to);
    if (text.length > MOST_TEXT)
        fprintf(to, "<small>Cut here, of %zu bytes; --json has it all.</small>", text.length);
}

static void put_picture(FILE *to, const char *type, ortet_span data) {
    ortet_value bytes = {
        .type = ORTET_BYTES, .length = (uint32_t)data.length, .as.data = data.data};
    ortet_buffer quoted;
    if (ortet_value_to_json(&quoted, &bytes, NULL) != ORTET_OK) {
        fputs("<small>This picture is too large to show.</small>", to);
        return;
    }
    fprintf(to, "<img alt=\"A picture from the run\" src=\"data:%s;base64,%s>", type,
            quoted.data + 1);
    ortet_buffer_free(&quoted);
}

static void put_display(FILE *to, const ortet_value *display) {
    static const char *const types[] = {"image/png",     "image/jpeg",    "image/gif",
                                        "image/webp",    "image/svg+xml", "text/html",
                                        "text/markdown", "text/plain"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const ortet_value *form = ortet_value_get(display, types[i]);
        if (!form || (form->type != ORTET_STRING && form->type != ORTET_BYTES))
            continue;
        ortet_span data = {form->as.data, form->length};
        fputs("<h3>Display</h3>", to);
        if (strncmp(types[i], "image/", 6) == 0) {
            put_picture(to, types[i], data);
        } else if (strcmp(types[i], "text/html") == 0) {
            fputs("<iframe sandbox title=\"HTML from the run\" srcdoc=\"<style>body{font:13px "
                  "system-ui}table{border-collapse:collapse}td,th{padding:2px 8px}</style>",
                  to);
            put_escaped(to, data, SIZE_MAX);
            fputs("\"></iframe>", to);
        } else {
            put_block(to, NULL, "", data);
        }
        return;
    }
}

static void put_calls(FILE *to, const char *title, ortet_calls calls) {
    if (!calls.count)
        return;
    fprintf(to, "<h3>%s</h3><table>", title);
    for (size_t i = 0; i < calls.count && i < MOST_CALLS; i++) {
        const ortet_call *call = calls.items[i];
        const char *status = ortet_call_status_name(call->status);
        fprintf(to, "<tr><td class=%s>%s<td><code>", status, status);
        put_escaped(to, ortet_text(call->tool), MOST_TEXT);
        fputs("</code><td>", to);
        ortet_buffer args;
        if (call->args && ortet_value_to_json(&args, call->args, NULL) == ORTET_OK) {
            put_block(to, NULL, "", (ortet_span){args.data, args.length});
            ortet_buffer_free(&args);
        }
        put_block(to, NULL, status, ortet_text(call->error_message));
    }
    fputs("</table>", to);
    if (calls.count > MOST_CALLS)
        fprintf(to, "<small>And %zu more; --json has them all.</small>", calls.count - MOST_CALLS);
}

static void put_duration(FILE *to, double seconds) {
    fprintf(to, seconds < 1 ? "%.2f ms" : "%.2f s", seconds < 1 ? seconds * 1e3 : seconds);
}

static FILE *open_text(char **text, size_t *length) {
    FILE *stream = open_memstream(text, length);
    if (!stream)
        out_of_memory();
    return stream;
}

static void close_text(FILE *stream) {
    if (ferror(stream) || fclose(stream) != 0)
        out_of_memory();
}

static size_t add_node(page *self, size_t parent, node fresh) {
    size_t index = self->node_count++;
    if ((index & (index - 1)) == 0)
        self->nodes = resize(self->nodes, (2 * index + 1) * sizeof *self->nodes);
    fresh.parent = parent;
    self->nodes[index] = fresh;
    if (index) {
        node *above = &self->nodes[parent];
        *(above->last_child ? &self->nodes[above->last_child].next : &above->first_child) = index;
        above->last_child = index;
    }
    return index;
}

/* Sandboxes are numbered in order, so the table is no larger than the journal. */
static size_t node_of_sandbox(page *self, uint64_t sandbox, size_t parent) {
    if (sandbox >= self->known) {
        size_t known = 2 * sandbox;
        self->node_of = resize(self->node_of, known * sizeof *self->node_of);
        memset(self->node_of + self->known, 0, (known - self->known) * sizeof *self->node_of);
        self->known = known;
    }
    if (!self->node_of[sandbox]) {
        self->node_of[sandbox] = add_node(self, parent, (node){.sandbox = sandbox});
        self->sandbox_count++;
    }
    return self->node_of[sandbox];
}

static void add_to_tree(page *self, const ortet_replayed *run, const char *outcome) {
    size_t parent = run->parent ? node_of_sandbox(self, run->parent, 0) : 0;
    size_t own = node_of_sandbox(self, run->sandbox, parent), length;
    char *label;
    FILE *to = open_text(&label, &length);
    const char *mark = run->result->ok ? "&#10003;" : run->result->error ? "&#10007;" : "&#8230;";
    fprintf(to, "href=#run-%" PRIu64 "><span class=%s>%s</span> %" PRIu64 " <code>", run->number,
            outcome, mark, run->number);
    put_escaped(to, run->code, MOST_LABEL);
    fputs("</code>", to);
    close_text(to);
    add_node(self, own, (node){.label = label});
}

page *page_new(void) {
    page *self = resize(NULL, sizeof *self);
    *self = (page){0};
    self->runs = open_text(&self->text, &self->length);
    add_node(self, 0, (node){0});
    return self;
}

void page_add(page *self, const ortet_replayed *run) {
    const ortet_result *result = run->result;
    const char *outcome = result->ok ? "ok" : result->pending.count ? "paused" : "failed";
    FILE *to = self->runs;
    add_to_tree(self, run, outcome);
    self->run_count++;
    self->failures += result->error != NULL;
    self->duration += result->pending.count ? 0 : result->stats.duration;

    fprintf(to, "<article id=run-%" PRIu64 "><header><h2>Run %" PRIu64 "</h2><b class=%s>%s</b>",
            run->number, run->number, outcome,
            result->error ? ortet_failure_name(result->error->kind) : outcome);
    fprintf(to, "<small>sandbox %" PRIu64 " &middot; ", run->sandbox);
    put_escaped(to, ortet_text(run->language), MOST_LABEL);
    fputs(" &middot; ", to);
    put_duration(to, result->stats.duration);
    fprintf(to, "%s%s%s</small></header>", run->resumed ? " &middot; resumed" : "",
            result->rolled_back ? " &middot; rolled back" : "",
            result->truncated ? " &middot; output was dropped" : "");
    put_block(to, NULL, "code", run->code);
    put_block(to, "Output", "", result->out);
    put_block(to, "Standard error", "", result->err);
    for (size_t i = 0; i < result->displays->length; i++)
        put_display(to, &result->displays->as.items[i]);
    if (!displays_end_with(result->displays, result->text))
        put_block(to, "Value", "", result->text);
    put_calls(to, "Calls", result->calls);
    put_calls(to, "Denied", result->denied);
    put_calls(to, "Waiting for approval", result->pending);
    if (result->error)
        put_block(to, "Error", "failed", result->error->report);
    fputs("</article>\n", to);
}

/* Flat, and without recursion: a search may fork thousands deep. */
static void put_tree(FILE *to, const page *self) {
    size_t depth = 0;
    for (size_t at = self->nodes[0].first_child; at;) {
        const node *each = &self->nodes[at];
        size_t indent = each->label ? depth - 1 : depth;
        fprintf(to, "<%c style=--depth:%zu ", each->label ? 'a' : 'b',
                indent < MOST_INDENT ? indent : MOST_INDENT);
        if (each->label)
            fprintf(to, "%s</a>\n", each->label);
        else if (each->parent)
            fprintf(to, ">Sandbox %" PRIu64 " <small>fork of %" PRIu64 "</small></b>\n",
                    each->sandbox, self->nodes[each->parent].sandbox);
        else
            fprintf(to, ">Sandbox %" PRIu64 "</b>\n", each->sandbox);
        if (each->first_child) {
            at = each->first_child;
            depth++;
            continue;
        }
        for (; at && !self->nodes[at].next; depth--)
            at = self->nodes[at].parent;
        at = self->nodes[at].next;
    }
}

void page_write(page *self, const char *path, const char *title, const char *warning) {
    FILE *to = path ? fopen(path, "wb") : stdout;
    if (!to)
        quit(EXIT_FAULT, "cannot write %s: %s", path, strerror(errno));
    close_text(self->runs);
    fprintf(to, "%s<title>", head);
    put_escaped(to, ortet_text(title), MOST_TEXT);
    fputs("</title>\n<nav aria-label=\"Fork tree\"><h1>", to);
    put_escaped(to, ortet_text(title), MOST_TEXT);
    fprintf(to,
            "</h1><p><small>Runs: %" PRIu64 " &middot; failed: %" PRIu64
            " &middot; sandboxes: %" PRIu64 " &middot; ",
            self->run_count, self->failures, self->sandbox_count);
    put_duration(to, self->duration);
    fputs("</small></p>\n", to);
    put_block(to, NULL, "failed", ortet_text(warning));
    put_tree(to, self);
    fputs("</nav>\n<main>\n", to);
    fwrite(self->text, 1, self->length, to);
    fputs("</main>\n</html>\n", to);
    if (fflush(to) != 0 || ferror(to) || (path && fclose(to) != 0))
        quit(EXIT_FAULT, "cannot write %s: %s", path ? path : "the page", strerror(errno));
    if (path)
        notice("wrote %s", path);
}
