#include "curl.h"

#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>

#include "loopback.h"

typedef struct transfer {
    const options *with;
    const char *method, *url, *file;
    const uint8_t *response; /* NULL if none came */
    int status, exit_status;
    wire_item body;
    double seconds;
} transfer;

__attribute__((format(printf, 3, 4))) static void fail(transfer *self, int status,
                                                       const char *format, ...) {
    self->exit_status = status;
    if (self->with->silent && !self->with->shows_errors)
        return;
    va_list rest;
    va_start(rest, format);
    (void)fprintf(stderr, "curl: (%d) ", status);
    (void)vfprintf(stderr, format, rest);
    (void)fputc('\n', stderr);
    va_end(rest);
}

/* ---- The request. */

static char *full_url(const options *with, const char *given) {
    wire_writer url = {0};
    size_t length = strcspn(given, "#"), scheme = strcspn(given, ":/?");
    text_add(&url, strncmp(given + scheme, "://", 3) == 0 ? "" : "http://");
    wire_append(&url, given, length);
    if (with->is_upload && length && given[length - 1] == '/')
        text_add(&url, with->upload_name);
    if (with->query.length)
        wire_put_tag(&url, memchr(given, '?', length) ? '&' : '?');
    wire_append(&url, with->query.data, with->query.length);
    return text_end(&url);
}

/* "Name: value"; "Name;" has an empty value, and "Name:" only takes away a default. */
static uint32_t put_header(wire_writer *out, const options *with, const char *line) {
    size_t name = strcspn(line, ":;");
    const char *value = line[name] ? line + name + 1 + strspn(line + name + 1, " \t") : "";
    if (line[name] != ';' && !*value)
        return 0;
    wire_put_count(out, ORTET_WIRE_LIST, 2);
    wire_put_span(out, ORTET_WIRE_STRING, line, name);
    wire_put_string(out, value);
    if (with->verbose)
        (void)fprintf(stderr, "> %.*s: %s\r\n", (int)name, line, value);
    return 1;
}

static uint32_t put_default(wire_writer *out, const options *with, const char *name,
                            const char *value) {
    char line[256];
    for (size_t i = 0; i < with->headers.count; i++) {
        const char *given = with->headers.items[i];
        if (strcspn(given, ":;") == strlen(name) && strncasecmp(given, name, strlen(name)) == 0)
            return 0;
    }
    (void)snprintf(line, sizeof line, "%s: %s", name, value);
    return put_header(out, with, line);
}

static void put_request(wire_writer *out, const transfer *self) {
    const options *with = self->with;
    wire_writer headers = {0};
    if (with->verbose)
        (void)fprintf(stderr, "> %s %s\r\n", self->method, self->url);
    uint32_t count = put_default(&headers, with, "User-Agent", "curl/8 (Ortet)");
    count += put_default(&headers, with, "Accept", with->is_json ? "application/json" : "*/*");
    if (with->has_body && with->content_type)
        count += put_default(&headers, with, "Content-Type", with->content_type);
    for (size_t i = 0; i < with->headers.count; i++)
        count += put_header(&headers, with, with->headers.items[i]);
    const char *const fields[] = {"kind", "http",    "method",  self->method,
                                  "url",  self->url, "content", with->decodes ? "decoded" : "raw"};
    wire_put_count(out, ORTET_WIRE_MAP, 7);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        wire_put_string(out, fields[i]);
    wire_put_string(out, "headers");
    wire_put_count(out, ORTET_WIRE_LIST, count);
    wire_append(out, headers.data, headers.length);
    wire_put_string(out, "body");
    wire_put_span(out, ORTET_WIRE_BYTES, with->body.data, with->body.length);
    wire_put_string(out, "redirect");
    wire_put_tag(out, with->follows ? ORTET_WIRE_TRUE : ORTET_WIRE_FALSE);
    out->failed |= headers.failed || with->body.failed;
    free(headers.data);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static bool is_worth_retrying(const transfer *self) {
    if (self->with->retries_all &&
        (self->exit_status || (self->with->fails && self->status >= 400)))
        return true;
    if (self->with->retries_refused && self->exit_status == NO_CONNECTION)
        return true;
    return self->exit_status == TIMED_OUT || self->status == 408 || self->status == 429 ||
           self->status == 500 || (self->status >= 502 && self->status <= 504);
}

static void attempt(transfer *self, const wire_writer *request) {
    double limit = self->with->most_seconds;
    answer reply = http_call(request, limit > 0 ? (int64_t)(limit * 1e9) : -1);
    self->response = reply.value;
    self->status = self->exit_status = 0;
    if (reply.value) {
        const uint8_t *status = wire_find(reply.value, "status");
        const uint8_t *body = wire_find(reply.value, "body");
        self->status = (int)wire_next(&status).as.integer;
        self->body = wire_next(&body);
    } else if (strstr(reply.type, "Timeout")) {
        fail(self, TIMED_OUT, "Operation timed out");
    } else {
        fail(self, NO_CONNECTION, "%s: %s", reply.type, reply.message);
    }
}

static void send_request(transfer *self) {
    wire_writer request = {0};
    put_request(&request, self);
    double began = now(), delay = 1;
    attempt(self, &request);
    for (int left = self->with->retries; left > 0 && is_worth_retrying(self); left--) {
        double pause = self->with->retry_delay > 0 ? self->with->retry_delay : delay;
        nanosleep(&(struct timespec){(time_t)pause, (long)((pause - (long)pause) * 1e9)}, NULL);
        delay = delay < 300 ? 2 * delay : 600;
        attempt(self, &request);
    }
    self->seconds = now() - began;
    free(request.data);
}

/* ---- The response. */

/* The gate gives each byte of a header's value as a character. The result lasts to the next call.
 */
static const char *bytes_of(const char *value) {
    static wire_writer bytes;
    bytes.length = 0;
    for (const uint8_t *at = (const uint8_t *)value; *at; at += 1 + (*at >= 0x80))
        wire_put_tag(&bytes, *at < 0x80 ? *at : (uint8_t)(*at << 6 | (at[1] & 0x3f)));
    return text_end(&bytes);
}

/* Prints the head to `out`, if given, and returns the value of the header `wanted`. */
static const char *walk_headers(const transfer *self, FILE *out, const char *prefix,
                                const char *wanted) {
    const uint8_t *at = self->response ? wire_find(self->response, "headers") : NULL;
    if (out)
        (void)fprintf(out, "%sHTTP/1.1 %d %s\r\n", prefix, self->status,
                      text_field(self->response, "reason"));
    for (uint32_t left = at ? wire_next(&at).count : 0; left > 0; left--) {
        wire_next(&at);
        const char *name = wire_next(&at).as.data, *value = bytes_of(wire_next(&at).as.data);
        if (wanted && strcasecmp(name, wanted) == 0)
            return value;
        if (out)
            (void)fprintf(out, "%s%s: %s\r\n", prefix, name, value);
    }
    if (out)
        (void)fprintf(out, "%s\r\n", prefix);
    return "";
}

/* The gate leaves a body as it is if it does not know a coding. */
static bool is_still_encoded(const transfer *self) {
    static const char *const known[] = {"identity", "none", "gzip", "x-gzip",
                                        "deflate",  "br",   "zstd"};
    const char *at = walk_headers(self, NULL, NULL, "Content-Encoding");
    for (size_t length; (at += strspn(at, ", \t"), length = strcspn(at, ", \t")); at += length) {
        bool is_known = false;
        for (size_t i = 0; i < sizeof known / sizeof *known; i++)
            is_known |= strlen(known[i]) == length && strncasecmp(at, known[i], length) == 0;
        if (!is_known)
            return true;
    }
    return false;
}

static void make_folders(const char *file) {
    char *path = strdup(file);
    for (char *slash = path ? strchr(path + 1, '/') : NULL; slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0750); /* opening the file tells of a failure */
        *slash = '/';
    }
    free(path);
}

static void save(transfer *self, const char *file, bool with_headers, bool with_body) {
    bool is_standard = !file || strcmp(file, "-") == 0;
    if (!is_standard && *file && self->with->makes_folders)
        make_folders(file);
    FILE *out = is_standard ? stdout : fopen(file, "w");
    if (out && with_headers)
        walk_headers(self, out, "", NULL);
    if (out && with_body)
        (void)fwrite(self->body.as.data, 1, self->body.count, out);
    if (!out || (ferror(out) | (is_standard ? fflush(out) : fclose(out))))
        fail(self, CANNOT_WRITE, "Failure writing output to %s: %s", is_standard ? "stdout" : file,
             strerror(errno));
}

static void show_variable(const transfer *self, FILE **out, const char *name) {
    const char *text = NULL;
    if (!strcmp(name, "http_code") || !strcmp(name, "response_code"))
        (void)fprintf(*out, "%03d", self->status);
    else if (!strcmp(name, "size_download"))
        (void)fprintf(*out, "%u", self->body.count);
    else if (!strcmp(name, "size_upload"))
        (void)fprintf(*out, "%u", self->with->body.length);
    else if (!strcmp(name, "time_total"))
        (void)fprintf(*out, "%.6f", self->seconds);
    else if (!strcmp(name, "exitcode"))
        (void)fprintf(*out, "%d", self->exit_status);
    else if (!strcmp(name, "stdout") || !strcmp(name, "stderr"))
        *out = strcmp(name, "stdout") == 0 ? stdout : stderr;
    else if (!strcmp(name, "content_type"))
        text = walk_headers(self, NULL, NULL, "Content-Type");
    else if (!strcmp(name, "url_effective"))
        text = self->response ? text_field(self->response, "url") : self->url;
    else if (!strcmp(name, "url"))
        text = self->url;
    else if (!strcmp(name, "method"))
        text = self->method;
    else if (!strcmp(name, "filename_effective"))
        text = self->file;
    else
        errx(BAD_OPTION, "option -w: %%{%s} is not supported in this sandbox", name);
    (void)fputs(text ?: "", *out);
}

static void write_out(const transfer *self, const char *format) {
    FILE *out = stdout;
    for (const char *at = format; *at; at++) {
        const char *close = strchr(at, '}');
        bool is_header = strncmp(at, "%header{", 8) == 0;
        if (close && (is_header || strncmp(at, "%{", 2) == 0)) {
            char name[128];
            at = strchr(at, '{') + 1;
            (void)snprintf(name, sizeof name, "%.*s", (int)(close - at), at);
            if (is_header)
                (void)fputs(walk_headers(self, NULL, NULL, name), out);
            else
                show_variable(self, &out, name);
            at = close;
        } else if (*at == '\\' && at[1] && strchr("nrt", at[1])) {
            at++;
            (void)fputc(*at == 'n' ? '\n' : *at == 'r' ? '\r' : '\t', out);
        } else {
            at += at[0] == '%' && at[1] == '%';
            (void)fputc(*at, out);
        }
    }
}

/* The last part of the URL's path. */
static const char *remote_name(const char *url) {
    const char *path = strstr(url, "://") + 3, *end = path + strcspn(path, "?");
    const char *slash = memrchr(path, '/', end - path);
    if (!slash || slash + 1 == end)
        errx(CANNOT_WRITE, "(%d) Remote file name has no length", CANNOT_WRITE);
    return strndup(slash + 1, end - slash - 1);
}

static int fetch(const options *with, size_t index) {
    const char *usual = with->is_head     ? "HEAD"
                        : with->is_upload ? "PUT"
                        : with->has_body  ? "POST"
                                          : "GET";
    transfer self = {with, with->method ?: usual, .url = full_url(with, with->urls.items[index])};
    if (index < with->outputs.count)
        self.file = with->outputs.items[index] ?: remote_name(self.url);
    if (strncasecmp(self.url, "http://", 7) != 0 && strncasecmp(self.url, "https://", 8) != 0)
        fail(&self, BAD_PROTOCOL, "Protocol \"%.*s\" not supported", (int)strcspn(self.url, ":"),
             self.url);
    else
        send_request(&self);
    if (self.response && with->verbose)
        walk_headers(&self, stderr, "< ", NULL);
    if (self.response && with->header_file)
        save(&self, with->header_file, true, false);
    if (with->decodes && self.body.count && is_still_encoded(&self))
        fail(&self, BAD_ENCODING, "Unrecognized content encoding type");
    else if (self.response && (self.status < 400 || !with->fails))
        save(&self, self.file, with->shows_headers || with->is_head, true);
    if (self.status >= 400 && (with->fails || with->fails_with_body))
        fail(&self, HTTP_ERROR, "The requested URL returned error: %d", self.status);
    if (with->write_out)
        write_out(&self, with->write_out);
    return self.exit_status;
}

int main(int argc, char **argv) {
    options with = {0};
    parse_options(&with, argc, argv);
    int status = 0;
    for (size_t i = 0; i < with.urls.count; i++)
        status = fetch(&with, i);
    return status;
}
