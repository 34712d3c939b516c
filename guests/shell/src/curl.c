#include "curl.h"

#include <err.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "loopback.h"
#include "request.h"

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

static void add_default(request *out, const options *with, const char *name, const char *value) {
    char line[256];
    for (size_t i = 0; i < with->headers.count; i++) {
        const char *given = with->headers.items[i];
        if (strcspn(given, ":;") == strlen(name) && strncasecmp(given, name, strlen(name)) == 0)
            return;
    }
    (void)snprintf(line, sizeof line, "%s: %s", name, value);
    request_add_header(out, line);
}

static void put_request(wire_writer *out, const transfer *self) {
    const options *with = self->with;
    request made = {self->method,  self->url,     &with->body,
                    with->follows, with->decodes, .trace = with->verbose ? stderr : NULL};
    made.redirect_bound = with->redirect_bound;
    if (with->verbose)
        (void)fprintf(stderr, "> %s %s\r\n", self->method, self->url);
    add_default(&made, with, "User-Agent", "curl/8 (Ortet)");
    add_default(&made, with, "Accept", with->is_json ? "application/json" : "*/*");
    if (with->has_body && with->content_type)
        add_default(&made, with, "Content-Type", with->content_type);
    for (size_t i = 0; i < with->headers.count; i++)
        request_add_header(&made, with->headers.items[i]);
    request_finish(out, &made);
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

static void sleep_for(double seconds) {
    if (seconds > 0)
        nanosleep(&(struct timespec){(time_t)seconds, (long)((seconds - (long)seconds) * 1e9)},
                  NULL);
}

static bool check_protocol(transfer *self, const char *url) {
    bool is_plain = strncasecmp(url, "http://", 7) == 0;
    bool is_known = is_plain || strncasecmp(url, "https://", 8) == 0;
    if (is_known && !(is_plain ? self->with->refuses_http : self->with->refuses_https))
        return true;
    fail(self, BAD_PROTOCOL, "Protocol \"%.*s\" %s", (int)strcspn(url, ":"), url,
         is_known ? "is disabled" : "not supported");
    return false;
}

static void explain(transfer *self, answer reply) {
    static const char too_many[] = "more than ";
    bool has_failed = strcmp(reply.type, "HTTPFailed") == 0;
    if (strstr(reply.type, "Timeout"))
        fail(self, TIMED_OUT, "Operation timed out");
    else if (has_failed && strstr(reply.message, too_many) == reply.message &&
             strstr(reply.message, " redirects, "))
        fail(self, TOO_MANY_REDIRECTS, "Maximum (%ld) redirects followed",
             strtol(reply.message + strlen(too_many), NULL, 10));
    else if (has_failed && strstr(reply.message, " certificate"))
        fail(self, BAD_CERTIFICATE, "%s%s", reply.message,
             self->with->is_insecure ? "; -k is refused, as only the sandbox's host can choose "
                                       "whom to trust (http.ca_file in its policy)"
                                     : "");
    else
        fail(self, NO_CONNECTION, "%s: %s", reply.type, reply.message);
}

static void attempt(transfer *self, const wire_writer *message) {
    double limit = self->with->most_seconds;
    answer reply = http_call(message, limit > 0 ? (int64_t)(limit * 1e9) : -1);
    self->response = reply.value;
    self->status = self->exit_status = 0;
    if (!reply.value) {
        explain(self, reply);
    } else if (!check_protocol(self, text_field(reply.value, "url"))) {
        self->response = NULL;
    } else {
        self->status = status_of(reply.value);
        self->body = body_of(reply.value);
    }
}

static void send_request(transfer *self) {
    wire_writer message = {0};
    put_request(&message, self);
    double began = now(), delay = 1;
    attempt(self, &message);
    for (int left = self->with->retries; left > 0 && is_worth_retrying(self); left--) {
        if (self->with->retry_seconds > 0 && now() - began >= self->with->retry_seconds)
            break;
        sleep_for(self->with->retry_delay > 0 ? self->with->retry_delay : delay);
        delay = delay < 300 ? 2 * delay : 600;
        attempt(self, &message);
    }
    if (self->with->most_rate > 0)
        sleep_for((self->with->body.length + self->body.count) / self->with->most_rate -
                  (now() - began));
    self->seconds = now() - began;
    free(message.data);
}

/* ---- The response. */

/* The gate leaves a body as it is if it does not know a coding. */
static bool is_still_encoded(const transfer *self) {
    static const char *const known[] = {"identity", "none", "gzip", "x-gzip",
                                        "deflate",  "br",   "zstd"};
    const char *at = walk_headers(self->response, NULL, NULL, "Content-Encoding");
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
        walk_headers(self->response, out, "", NULL);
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
    else if (!strcmp(name, "time_total") || !strcmp(name, "time_starttransfer"))
        (void)fprintf(*out, "%.6f", self->seconds);
    else if (!strcmp(name, "time_namelookup") || !strcmp(name, "time_connect") ||
             !strcmp(name, "time_appconnect") || !strcmp(name, "time_pretransfer"))
        text = "0.000000"; /* the gate does not tell */
    else if (!strcmp(name, "speed_download"))
        (void)fprintf(*out, "%.0f", self->seconds > 0 ? self->body.count / self->seconds : 0);
    else if (!strcmp(name, "exitcode"))
        (void)fprintf(*out, "%d", self->exit_status);
    else if (!strcmp(name, "stdout") || !strcmp(name, "stderr"))
        *out = strcmp(name, "stdout") == 0 ? stdout : stderr;
    else if (!strcmp(name, "content_type"))
        text = walk_headers(self->response, NULL, NULL, "Content-Type");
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
                (void)fputs(walk_headers(self->response, NULL, NULL, name), out);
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

/* The server's name for the file, which may neither lead elsewhere nor replace a file. */
static const char *offered_name(const transfer *self) {
    const char *header = walk_headers(self->response, NULL, NULL, "Content-Disposition");
    const char *start = strstr(header, "filename=");
    if (!start)
        return NULL;
    start += strlen("filename=");
    bool is_quoted = *start == '"';
    char *name = strndup(start + is_quoted, strcspn(start + is_quoted, is_quoted ? "\"" : ";"));
    return name && strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
}

/* Sets the file for the body, if there is one. False if it must not be written. */
static bool choose_file(transfer *self, size_t index) {
    const options *with = self->with;
    bool is_listed = index < with->outputs.count;
    const char *name = is_listed ? with->outputs.items[index] : NULL, *offered = NULL;
    if (!name && (is_listed || with->saves_all))
        name = (offered = with->takes_name ? offered_name(self) : NULL) ?: remote_name(self->url);
    wire_writer path = {0};
    if (name && with->folder && strcmp(name, "-") != 0) {
        text_add(&path, with->folder);
        text_add(&path, "/");
        text_add(&path, name);
        name = text_end(&path);
    }
    self->file = name;
    return !offered || access(name, F_OK) != 0;
}

static int fetch(const options *with, size_t index) {
    const char *usual = with->is_head     ? "HEAD"
                        : with->is_upload ? "PUT"
                        : with->has_body  ? "POST"
                                          : "GET";
    transfer self = {with, with->method ?: usual, .url = full_url(with, with->urls.items[index])};
    if (!with->takes_name)
        choose_file(&self, index);
    if (check_protocol(&self, self.url))
        send_request(&self);
    if (self.response && with->verbose)
        walk_headers(self.response, stderr, "< ", NULL);
    if (self.response && with->header_file)
        save(&self, with->header_file, true, false);
    if (with->takes_name && !choose_file(&self, index))
        fail(&self, CANNOT_WRITE, "Failed to open the file %s: File exists", self.file);
    else if (with->most_bytes > 0 && self.body.count > with->most_bytes)
        fail(&self, TOO_LARGE, "Maximum file size exceeded");
    else if (with->decodes && self.body.count && is_still_encoded(&self))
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
    for (size_t i = 0; i < with.urls.count && !(status && with.fails_early); i++)
        status = fetch(&with, i);
    return status;
}
