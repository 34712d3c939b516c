/* The files that a registry's answers name. Only the fields that the registry itself fills in are
 * read: the rest of a page is the text of whoever published the package. */
#include <yyjson.h>

#include "base/hash.h"
#include "base/text.h"
#include "http/registry/private.h"
#include "vfs/map.h"

/* Past this many, the earlier ones are forgotten. An installer fetches a file soon after its page.
 */
enum { MOST_LINKS = 1 << 18 };

void ortet__registry_links_clear(registry_links *self) {
    ortet__map_release(self->passes);
    *self = (registry_links){0};
}

/* Installers differ from servers in which bytes of a path they escape. A file's metadata lies
 * beside it, and has the same key. False for lack of memory. */
static bool find_key(digest *out, const http_url *url) {
    buffer text = {0};
    ortet_span path = {url->text.data, url->path_end};
    (void)span_drop_end(&path, ".metadata");
    ortet__add_unescaped(&text, path, ortet_text("/%?"));
    buffer_add_text(&text, url->text.data + url->path_end);
    *out = ortet__sha256((ortet_span[]){buffer_span(&text)}, 1);
    return !FREE_BUFFERS(&text);
}

static ortet_span key_span(const digest *key) {
    return (ortet_span){(const char *)key, sizeof *key};
}

registry_pass ortet__registry_link(const registry_links *links, const http_url *url) {
    registry_pass pass = {0};
    digest key;
    if (!links || !links->passes)
        return pass;
    pass.is_unknown = !find_key(&key, url);
    const map_leaf *found = pass.is_unknown ? NULL : ortet__map_find(links->passes, key_span(&key));
    if (found)
        memcpy(&pass, found->bytes, sizeof pass);
    return pass;
}

static bool note(const http_request *request, ortet_span link, const http_url *base, bool is_page) {
    const registry *from = request->pass.from;
    registry_links *links = request->access->links;
    http_url url;
    /* Only an answer from a private address can lead to one. */
    bool is_wanted = !ortet__url_parse(&url, span_trim(link, BLANKS), base) &&
                     !ortet__registry_holds(from, &url) &&
                     (request->is_private || !ortet__url_is_private(&url));
    bool is_whole = !url.text.failed;
    if (is_wanted) {
        if (links->count == MOST_LINKS)
            ortet__registry_links_clear(links);
        links->count++;
        registry_pass pass = {
            .from = from, .is_page = is_page, .may_be_private = request->is_private};
        digest key;
        is_whole = find_key(&key, &url) &&
                   !ortet__map_put(&links->passes, key_span(&key), &pass, sizeof pass);
    }
    url_free(&url);
    return is_whole;
}

bool ortet__registry_note_redirect(const http_request *request, ortet_span location) {
    return !request->pass.from || note(request, location, &request->url, request->pass.is_page);
}

/* ---- JSON. */

static bool note_field(const http_request *request, yyjson_val *map, const char *key) {
    yyjson_val *link = yyjson_obj_get(map, key);
    return !yyjson_is_str(link) ||
           note(request, (ortet_span){yyjson_get_str(link), yyjson_get_len(link)}, &request->url,
                false);
}

static bool note_tarball(const http_request *request, yyjson_val *version) {
    return note_field(request, yyjson_obj_get(version, "dist"), "tarball");
}

static bool note_json(const http_request *request, ortet_span body) {
    yyjson_read_err problem;
    yyjson_doc *document = yyjson_read_opts((char *)body.data, body.length, 0, NULL, &problem);
    yyjson_val *root = yyjson_doc_get_root(document), *each;
    bool is_whole = document || problem.code != YYJSON_READ_ERROR_MEMORY_ALLOCATION;
    if (request->pass.from->kind == REGISTRY_PYPI) {
        yyjson_arr_iter files = yyjson_arr_iter_with(yyjson_obj_get(root, "files"));
        while (is_whole && (each = yyjson_arr_iter_next(&files)))
            is_whole = note_field(request, each, "url");
    } else {
        yyjson_obj_iter versions = yyjson_obj_iter_with(yyjson_obj_get(root, "versions"));
        is_whole = is_whole && note_tarball(request, root);
        while (is_whole && (each = yyjson_obj_iter_next(&versions)))
            is_whole = note_tarball(request, yyjson_obj_iter_get_val(each));
    }
    yyjson_doc_free(document);
    return is_whole;
}

/* ---- HTML. */

static ortet_span take_value(ortet_span *rest) {
    span_skip_any(rest, BLANKS);
    const char *quote = span_skip(rest, "\"") ? "\"" : span_skip(rest, "'") ? "'" : NULL;
    ortet_span value = span_take_until(rest, quote ? quote : BLANKS ">");
    (void)span_skip(rest, quote ? quote : "");
    return value;
}

/* Takes the rest of a tag, and adds its href. */
static void take_href(buffer *out, ortet_span *rest) {
    for (span_skip_any(rest, BLANKS "/"); rest->length && !span_skip(rest, ">");
         span_skip_any(rest, BLANKS "/")) {
        ortet_span name = span_take_until(rest, BLANKS "=>/");
        span_skip_any(rest, BLANKS);
        ortet_span value = span_skip(rest, "=") ? take_value(rest) : ortet_text("");
        if (span_is_word(name, "href") && !out->length)
            ortet__add_markup_text(out, value);
    }
}

static bool note_html(const http_request *request, ortet_span rest) {
    http_url own_base = {0};
    const http_url *base = &request->url;
    buffer href = {0};
    bool is_whole = true;
    while (is_whole && (span_take_until(&rest, "<"), span_skip(&rest, "<"))) {
        ortet_span tag = span_take_until(&rest, BLANKS "<>/");
        bool is_base = span_is_word(tag, "base") && !own_base.text.data;
        if (!is_base && !span_is_word(tag, "a"))
            continue;
        ortet__buffer_cut(&href, 0);
        take_href(&href, &rest);
        if (is_base && !ortet__url_parse(&own_base, buffer_span(&href), &request->url))
            base = &own_base;
        is_whole = !href.failed && !own_base.text.failed &&
                   (is_base || note(request, buffer_span(&href), base, false));
    }
    url_free(&own_base);
    ortet__buffer_free(&href);
    return is_whole;
}

bool ortet__registry_note_page(const http_request *request, ortet_span type, ortet_span body) {
    type = span_trim(span_take_until(&type, ";"), BLANKS);
    if (!request->pass.is_page)
        return true;
    if (span_ends_with(type, "json"))
        return note_json(request, ortet__without_bom(body));
    return request->pass.from->kind != REGISTRY_PYPI || !span_ends_with(type, "html") ||
           note_html(request, body);
}
