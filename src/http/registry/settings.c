/* The registries that the host's own pip and npm would use, read from their variables and files.
 * Files in the working folder are not read, since a project's may be anyone's. */
#include <default_registries.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hostfile.h"
#include "base/text.h"
#include "http/registry/private.h"

enum { MOST_FILE_BYTES = 1 << 20 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Adds the text of the file `folder` and `name`, if there is such a folder and file. */
static void add_file(buffer *out, ortet_span folder, const char *name) {
    buffer path = {0}, text = {0};
    ortet__buffer_format(&path, "%.*s%s", (int)folder.length, folder.data, name);
    int fd =
        folder.length && !path.failed ? open(path.data, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd >= 0)
        (void)ortet__read_into(&text, fd, 0, MOST_FILE_BYTES);
    close_if_open(fd);
    buffer_add_span(out, ortet__without_bom(buffer_span(&text)));
    buffer_add_u8(out, '\n');
    out->failed |= FREE_BUFFERS(&path, &text);
}

/* Takes the next line that is neither blank nor a comment. */
static bool take_line(ortet_span *out, ortet_span *rest) {
    while (rest->length) {
        *out = span_take_line(rest);
        ortet_span content = span_trim(*out, BLANKS);
        if (content.length && content.data[0] != '#' && content.data[0] != ';')
            return true;
    }
    return false;
}

/* ---- pip. */

/* A file's [DEFAULT] section reaches no further than that file. */
#define END_OF_FILE "\f"

static void add_pip_file(buffer *out, ortet_span folder, const char *name) {
    add_file(out, folder, name);
    buffer_add_text(out, END_OF_FILE);
}

/* In the order in which they override each other. */
static void add_pip_files(buffer *out) {
    const char *chosen = variable("PIP_CONFIG_FILE"), *home = variable("HOME");
    if (chosen && !strcmp(chosen, "/dev/null"))
        return;
    const char *shared = variable("XDG_CONFIG_DIRS");
    for (ortet_span rest = ortet_text(shared ? shared : "/etc/xdg"); rest.length;
         (void)span_skip(&rest, ":"))
        add_pip_file(out, span_take_until(&rest, ":"), "/pip/pip.conf");
    add_pip_file(out, ortet_text("/etc"), "/pip.conf");
    if (!chosen || access(chosen, F_OK)) {
        const char *config = variable("XDG_CONFIG_HOME");
        add_pip_file(out, ortet_text(home), "/.pip/pip.conf");
        add_pip_file(out, ortet_text(config ? config : home),
                     config ? "/pip/pip.conf" : "/.config/pip/pip.conf");
    }
    add_pip_file(out, ortet_text(variable("VIRTUAL_ENV")), "/pip.conf");
    add_pip_file(out, ortet_text(chosen), "");
}

/* Replaces `out` with each value of the key. An indented line goes on with the last value. False if
 * the file has no such section. */
static bool find_in_section(buffer *out, ortet_span rest, const char *section, const char *key) {
    bool is_within = false, is_wanted = false, has_section = false;
    size_t key_indent = SIZE_MAX;
    for (ortet_span line; take_line(&line, &rest);) {
        ortet_span content = span_trim(line, BLANKS);
        size_t indent = (size_t)(content.data - line.data);
        if (indent <= key_indent && content.data[0] == '[') {
            is_within = span_skip(&content, section);
            has_section |= is_within;
            key_indent = SIZE_MAX;
            continue;
        }
        if (indent <= key_indent) {
            key_indent = indent;
            ortet_span name = span_trim(span_take_until(&content, "=:"), BLANKS "-");
            is_wanted = is_within && ortet__http_same_name(name, key);
            (void)(span_skip(&content, "=") || span_skip(&content, ":"));
            if (is_wanted)
                ortet__buffer_cut(out, 0);
        }
        if (is_wanted) {
            buffer_add_text(out, out->length ? " " : "");
            buffer_add_span(out, span_trim(content, BLANKS));
        }
    }
    return has_section;
}

/* A section takes the keys that it lacks from [DEFAULT], which does nothing by itself. */
static void find_in_files(buffer *out, ortet_span rest, const char *section, const char *key) {
    while (rest.length) {
        ortet_span file = span_take_until(&rest, END_OF_FILE);
        (void)span_skip(&rest, END_OF_FILE);
        if (find_in_section(out, file, section, key) &&
            find_in_section(out, file, "[default]", key))
            (void)find_in_section(out, file, section, key);
    }
}

/* `out` is empty. */
static void find_pip_setting(buffer *out, const buffer *files, const char *key, const char *name) {
    if (variable(name)) {
        buffer_add_text(out, variable(name));
        return;
    }
    find_in_files(out, buffer_span(files), "[install]", key);
    if (!out->length)
        find_in_files(out, buffer_span(files), "[global]", key);
}

static bool is_true(ortet_span word) {
    return span_is_word(word, "1") || span_is_word(word, "true") || span_is_word(word, "yes") ||
           span_is_word(word, "on") || span_is_word(word, "y") || span_is_word(word, "t");
}

static void find_pip_indexes(buffer *urls, buffer *ca_file, const buffer *files) {
    buffer extra = {0}, none = {0};
    find_pip_setting(urls, files, "index-url", "PIP_INDEX_URL");
    find_pip_setting(&extra, files, "extra-index-url", "PIP_EXTRA_INDEX_URL");
    find_pip_setting(&none, files, "no-index", "PIP_NO_INDEX");
    find_pip_setting(ca_file, files, "cert", "PIP_CERT");
    ortet__buffer_format(urls, "%s %s", urls->length ? "" : DEFAULT_PYPI_REGISTRY,
                         buffer_span(&extra).data);
    if (is_true(buffer_span(&none)))
        ortet__buffer_cut(urls, 0);
    urls->failed |= FREE_BUFFERS(&extra, &none);
}

static ortet_span take_word(ortet_span *rest) {
    *rest = span_trim(*rest, BLANKS);
    bool is_quoted = span_skip(rest, "\"");
    ortet_span word = span_take_until(rest, is_quoted ? "\"" : BLANKS);
    (void)span_skip(rest, "\"");
    return word;
}

/* The "default" entry is for no registry in particular, and is left alone. */
static void find_in_netrc(registry_login *out, const char *host) {
    buffer file = {0};
    const char *chosen = variable("NETRC");
    add_file(&file, ortet_text(chosen ? chosen : variable("HOME")), chosen ? "" : "/.netrc");
    bool is_ours = false;
    for (ortet_span rest = buffer_span(&file); rest.length;) {
        ortet_span word = take_word(&rest);
        bool is_user = span_equals(word, "login");
        if (word.length && word.data[0] == '#') {
            (void)span_take_until(&rest, "\n");
        } else if (span_equals(word, "machine") || span_equals(word, "default")) {
            if (is_ours)
                break;
            is_ours = span_equals(word, "machine") && span_is_word(take_word(&rest), host);
        } else if (is_user || span_equals(word, "password")) {
            ortet_span value = take_word(&rest);
            if (is_ours)
                buffer_add_span(is_user ? &out->user : &out->password, value);
        }
    }
    out->user.failed |= FREE_BUFFERS(&file);
}

/* ---- npm. */

static const char *npm_variable(const char *lower, const char *upper) {
    return variable(lower) ? variable(lower) : variable(upper);
}

static void add_npm_file(buffer *out) {
    const char *chosen = npm_variable("npm_config_userconfig", "NPM_CONFIG_USERCONFIG");
    add_file(out, ortet_text(chosen ? chosen : variable("HOME")), chosen ? "" : "/.npmrc");
}

/* Fills in each ${NAME}. */
static void add_expanded(buffer *out, ortet_span text) {
    buffer name = {0};
    while (text.length) {
        buffer_add_span(out, span_take_until(&text, "$"));
        if (span_skip(&text, "${")) {
            ortet__buffer_cut(&name, 0);
            buffer_add_span(&name, span_trim(span_take_until(&text, "}"), "?"));
            (void)span_skip(&text, "}");
            const char *value = variable(buffer_span(&name).data);
            buffer_add_text(out, value ? value : "");
        } else if (span_skip(&text, "$")) {
            buffer_add_u8(out, '$');
        }
    }
    out->failed |= FREE_BUFFERS(&name);
}

/* Replaces `out` with the last value of the key that is `scope` and `name`, if it has one. */
static void find_npm_setting(buffer *out, const buffer *file, ortet_span scope, const char *name) {
    for (ortet_span rest = buffer_span(file), line; take_line(&line, &rest);) {
        ortet_span key = span_trim(span_take_until(&line, "="), BLANKS);
        if (span_drop_end(&key, name) && !ortet__span_compare(key, scope) &&
            span_skip(&line, "=")) {
            ortet__buffer_cut(out, 0);
            add_expanded(out, span_trim(line, BLANKS "\"'"));
        }
    }
}

static void find_npm_registry(buffer *urls, buffer *ca_file, const buffer *file) {
    const char *url = npm_variable("npm_config_registry", "NPM_CONFIG_REGISTRY");
    const char *certificates = npm_variable("npm_config_cafile", "NPM_CONFIG_CAFILE");
    buffer_add_text(urls, url ? url : DEFAULT_NPM_REGISTRY);
    buffer_add_text(ca_file, certificates ? certificates : "");
    if (!url)
        find_npm_setting(urls, file, ortet_text(""), "registry");
    if (!certificates)
        find_npm_setting(ca_file, file, ortet_text(""), "cafile");
}

/* A key is the URL from its "//" up to one of its path's slashes, and the longest counts. */
static void find_npm_login(registry_login *out, const http_url *url) {
    static const char *const forms[][2] = {{":_authToken", "Bearer"}, {":_auth", "Basic"}};
    buffer file = {0}, token = {0};
    add_npm_file(&file);
    const char *start = strchr(url->text.data, '/');
    for (size_t end = url->path_end; end >= url->path_start && !token.length; end--) {
        bool is_boundary = url->text.data[end - 1] == '/' || url->text.data[end] == '/';
        ortet_span scope = {start, (size_t)(url->text.data + end - start)};
        for (size_t i = 0; is_boundary && i < COUNT_OF(forms) && !token.length; i++) {
            find_npm_setting(&token, &file, scope, forms[i][0]);
            if (token.length)
                ortet__buffer_format(&out->header, "%s %s", forms[i][1], token.data);
        }
    }
    out->header.failed |= FREE_BUFFERS(&file, &token);
}

/* ---- Either. */

bool ortet__host_registries(buffer *urls, buffer *ca_file, registry_kind kind) {
    buffer files = {0};
    (kind == REGISTRY_PYPI ? add_pip_files : add_npm_file)(&files);
    (kind == REGISTRY_PYPI ? find_pip_indexes : find_npm_registry)(urls, ca_file, &files);
    bool is_text = strlen(buffer_span(&files).data) == files.length;
    urls->failed |= FREE_BUFFERS(&files);
    return is_text;
}

void ortet__host_login(registry_login *out, registry_kind kind, const http_url *url) {
    if (kind == REGISTRY_PYPI)
        find_in_netrc(out, url->host);
    else
        find_npm_login(out, url);
}
