/* A store in an S3 bucket. libcurl signs the requests. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/lock.h"
#include "base/text.h"
#include "gate/fetch.h"
#include "gate/s3_text.h"
#include "gate/url.h"

enum {
    /* Before this, libcurl signs neither our headers nor a body that holds a NUL. */
    OLDEST_LIBCURL = 0x075700,
    DEFAULT_TIMEOUT = 30,
    DEFAULT_ATTEMPTS = 4,
    DEFAULT_PAGE_SIZE = 1000,
    MOST_PAGE_BYTES = 64 << 20,
    MOST_IDLE = 16
};
#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)

/* A connection, and the progress of the request that has it. */
typedef struct s3_line {
    fetch transfer;
    unsigned generation;
    uint32_t attempts;
    uint64_t send_at; /* 0 while an attempt is under way */
    buffer token;     /* of the list's next page */
    bool is_folder;
    struct s3_line *next;
} s3_line;

typedef struct s3_store {
    store_backend base;
    s3_place place;
    buffer signing, access_key, secret_key, token_header, ca_file;
    double timeout;
    uint32_t attempts, page_size;
    lock guard;
    s3_line *idle;
    size_t idle_count;
} s3_store;

/* A connection from before the host's fork() is the parent's too, and closing it would end TLS. */
static void free_line(s3_line *line) {
    if (line->generation == ortet__generation())
        ortet__fetch_close(&line->transfer);
    ortet__buffer_free(&line->token);
    free(line);
}

static s3_line *take_line(s3_store *self, ortet_error *err) {
    lock_take(&self->guard);
    s3_line *line = self->idle;
    if (line) {
        self->idle = line->next;
        self->idle_count--;
    }
    lock_release(&self->guard);
    if (line && line->generation == ortet__generation())
        return line;
    if (line)
        free_line(line);
    line = calloc(1, sizeof *line);
    if (!line) {
        (void)FAIL_NOMEM(err);
        return NULL;
    }
    line->generation = ortet__generation();
    if (!ortet__fetch_open(&line->transfer, err))
        return line;
    free_line(line);
    return NULL;
}

static void give_line(s3_store *self, s3_line *line) {
    ortet__buffer_free(&line->transfer.body);
    ortet__buffer_free(&line->token);
    lock_take(&self->guard);
    bool kept = self->idle_count < MOST_IDLE && !line->transfer.is_active;
    if (kept) {
        line->next = self->idle;
        self->idle = line;
        self->idle_count++;
    }
    lock_release(&self->guard);
    if (!kept)
        free_line(line);
}

static void sign(const s3_store *self, fetch *transfer, ortet_span body) {
    char line[96];
    (void)snprintf(line, sizeof line, "x-amz-content-sha256: %s",
                   ortet__digest_text(ortet__sha256(&body, 1)).text);
    ortet__fetch_header(transfer, line);
    if (self->token_header.length)
        ortet__fetch_header(transfer, self->token_header.data);
    FETCH_SET(transfer, AWS_SIGV4, self->signing.data);
    FETCH_SET(transfer, USERNAME, self->access_key.data);
    FETCH_SET(transfer, PASSWORD, self->secret_key.data);
}

/* A server that keeps objects as files may give a folder as an empty object, with an empty tag. */
static size_t take_header(char *data, size_t size, size_t count, void *argument) {
    ortet_span header = {data, size * count};
    if (span_skip(&header, "etag:"))
        ((s3_line *)argument)->is_folder = span_equals(span_trim(header, " \r\n"), "\"\"");
    return size * count;
}

static void prepare(const s3_store *self, s3_line *line, const store_request *request) {
    fetch *transfer = &line->transfer;
    buffer url = {0};
    if (request->verb == STORE_LIST)
        ortet__s3_list_url(&url, &self->place, request->key, buffer_span(&line->token),
                           self->page_size);
    else
        ortet__s3_object_url(&url, &self->place, request->key);
    ortet__fetch_prepare(transfer, buffer_span(&url).data,
                         request->verb == STORE_GET ? request->most : MOST_PAGE_BYTES,
                         self->timeout);
    if (url.failed)
        transfer->code = CURLE_OUT_OF_MEMORY;
    ortet__buffer_free(&url);
    line->is_folder = false;
    FETCH_SET(transfer, HEADERFUNCTION, take_header);
    FETCH_SET(transfer, HEADERDATA, line);
    if (self->ca_file.length) {
        FETCH_SET(transfer, CAINFO, self->ca_file.data);
        FETCH_SET(transfer, CAPATH, NULL);
    }
    if (request->verb == STORE_PUT) {
        ortet__fetch_header(transfer, "Content-Type: application/octet-stream");
        FETCH_SET(transfer, CUSTOMREQUEST, "PUT");
        FETCH_SET(transfer, POSTFIELDSIZE_LARGE, (curl_off_t)request->value.length);
        FETCH_SET(transfer, POSTFIELDS, request->value.data);
    }
    if (self->access_key.length)
        sign(self, transfer, request->verb == STORE_PUT ? request->value : ortet_text(""));
}

static bool may_pass(const fetch *transfer, ortet_span code) {
    switch (transfer->code) {
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return true;
    default:
        return (transfer->status >= 500 && transfer->status != 501) || transfer->status == 429 ||
               transfer->status == 408 || span_equals(code, "RequestTimeout");
    }
}

/* It doubles with each attempt, and half of it is random so that clients do not move in step. */
static uint64_t pause_after(uint32_t attempts) {
    uint64_t pause = min_u64(FIRST_PAUSE << min_u64(attempts - 1, 16), LONGEST_PAUSE), dice = 0;
    (void)ortet__entropy(&dice, sizeof dice);
    return pause / 2 + dice % (pause / 2);
}

static void explain(store_request *request, const s3_line *line, ortet_span code) {
    const fetch *transfer = &line->transfer;
    char after[40] = "";
    if (line->attempts > 1)
        (void)snprintf(after, sizeof after, " (after %u attempts)", line->attempts);
    if (transfer->too_large)
        (void)FAIL(&request->failure, ORTET_LIMIT, "S3's answer is larger than the limit of %s",
                   ortet__size_text(transfer->most).text);
    else if (transfer->body.failed || transfer->code == CURLE_OUT_OF_MEMORY)
        (void)FAIL_NOMEM(&request->failure);
    else if (transfer->status >= 300 || !transfer->code)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "S3 answered with status %ld%s%.*s%s",
                   transfer->status, code.length ? ": " : "", (int)code.length, code.data, after);
    else
        (void)FAIL(&request->failure, ORTET_STORE_ERROR, "the request to S3 failed: %s%s",
                   transfer->curl->easy_strerror(transfer->code), after);
}

/* Takes in an attempt that is over. False if another is to follow. */
static bool conclude(const s3_store *self, s3_line *line, store_request *request) {
    fetch *transfer = &line->transfer;
    if (!transfer->code && transfer->status / 100 == 2) {
        if (request->verb == STORE_GET) {
            request->found = transfer->body.length || !line->is_folder;
            request->data = transfer->body;
            transfer->body = (buffer){0};
        } else if (request->verb == STORE_LIST) {
            ortet__s3_read_page(request, &line->token, &self->place, buffer_span(&transfer->body));
        }
        line->attempts = 0;
        line->send_at = 1;
        return !line->token.length || request->failure.status;
    }
    ortet_span code = ortet__s3_error_code(transfer->status >= 300 ? buffer_span(&transfer->body)
                                                                   : ortet_text(""));
    /* A missing bucket is a 404 too. */
    if (request->verb == STORE_GET && transfer->status == 404 && !transfer->code &&
        (span_equals(code, "NoSuchKey") || !transfer->body.length))
        return true;
    if (++line->attempts < self->attempts && may_pass(transfer, code)) {
        line->send_at = clock_now() + pause_after(line->attempts);
        return false;
    }
    explain(request, line, code);
    return true;
}

static void abandon(store_backend *backend, store_request *request) {
    give_line((s3_store *)backend, request->progress);
    request->progress = NULL;
}

static bool advance(store_backend *backend, store_request *request, uint64_t wait) {
    s3_store *self = (s3_store *)backend;
    s3_line *line = request->progress;
    if (!line) {
        request->progress = line = take_line(self, &request->failure);
        if (!line)
            return true;
        line->attempts = 0;
        line->send_at = 1;
    }
    if (line->send_at) {
        uint64_t left = time_until(line->send_at, clock_now()), pause = min_u64(left, wait);
        if (pause)
            (void)nanosleep(&(struct timespec){(time_t)(pause / SECOND), (long)(pause % SECOND)},
                            NULL);
        if (left)
            return false;
        line->send_at = 0;
        prepare(self, line, request);
    }
    if (!ortet__fetch_advance(&line->transfer, wait) || !conclude(self, line, request))
        return false;
    abandon(backend, request);
    return true;
}

static void destroy(store_backend *backend) {
    s3_store *self = (s3_store *)backend;
    while (self->idle) {
        s3_line *next = self->idle->next;
        free_line(self->idle);
        self->idle = next;
    }
    buffer *owned[] = {&self->signing, &self->access_key, &self->secret_key, &self->token_header,
                       &self->ca_file};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        ortet__buffer_free(owned[i]);
    ortet__s3_place_free(&self->place);
    ortet__lock_destroy(&self->guard);
    free(self);
}

/* ---- Settings. */

static const char *setting(const char *variable) {
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

static const char *first_of(const char *a, const char *b) {
    return a ? a : b;
}

/* Credentials come from files, and so with line ends. */
static ortet_status add_credential(buffer *out, const char *before, const char *given,
                                   const char *what, ortet_error *err) {
    ortet_span text = span_trim(ortet_text(given), " \t\r\n");
    for (size_t i = 0; i < text.length; i++)
        if (ascii_is_control(text.data[i]))
            return FAIL(err, ORTET_INVALID, "the S3 store's %s holds a control character", what);
    if (text.length)
        ortet__buffer_format(out, "%s%.*s", before, (int)text.length, text.data);
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

static ortet_status read_credentials(s3_store *self, ortet_s3_options given, ortet_error *err) {
    if (!given.access_key && !given.secret_key) {
        given.access_key = setting("AWS_ACCESS_KEY_ID");
        given.secret_key = setting("AWS_SECRET_ACCESS_KEY");
        given.session_token = first_of(given.session_token, setting("AWS_SESSION_TOKEN"));
    }
    ortet_status status =
        add_credential(&self->access_key, "", given.access_key, "access key", err);
    if (!status)
        status = add_credential(&self->secret_key, "", given.secret_key, "secret key", err);
    if (!status)
        status = add_credential(&self->token_header, "x-amz-security-token: ", given.session_token,
                                "session token", err);
    if (!status && !self->access_key.length != !self->secret_key.length)
        return FAIL(err, ORTET_INVALID, "the S3 store needs both an access key and a secret key");
    return status;
}

static ortet_status configure(s3_store *self, const ortet_s3_options *given, ortet_error *err) {
    const char *region = first_of(first_of(given->region, setting("AWS_REGION")),
                                  first_of(setting("AWS_DEFAULT_REGION"), "us-east-1"));
    const char *endpoint = first_of(setting("AWS_ENDPOINT_URL_S3"), setting("AWS_ENDPOINT_URL"));
    ortet_status status = ortet__s3_place(&self->place, given->url, endpoint, region, err);
    if (status || (status = read_credentials(self, *given, err)))
        return status;
    ortet__buffer_format(&self->signing, "aws:amz:%s:s3",
                         given->region ? region : first_of(self->place.region.data, region));
    buffer_add_text(&self->ca_file, first_of(given->ca_file, ""));
    if (self->signing.failed || self->ca_file.failed)
        return FAIL_NOMEM(err);
    s3_line *line = take_line(self, err);
    if (!line)
        return err->status;
    const curl_version_info_data *version = line->transfer.curl->version_info(CURLVERSION_FIRST);
    give_line(self, line);
    if (self->access_key.length && version->version_num < OLDEST_LIBCURL)
        return FAIL(err, ORTET_SYSTEM, "signing for S3 needs libcurl 7.87 or later, not %s",
                    version->version);
    return ORTET_OK;
}

ortet_status ortet_store_new_s3(ortet_store **out, const ortet_s3_options *options,
                                ortet_error *err) {
    *out = NULL;
    ortet_error unread;
    err = err ? err : &unread;
    ortet_s3_options given;
    ortet_status status =
        ortet__read_options(&given, sizeof given, options, "ortet_s3_options", err);
    if (status)
        return status;
    if (!given.url || !(given.timeout >= 0))
        return FAIL(err, ORTET_INVALID, "an S3 store needs a URL, and a timeout above 0");
    s3_store *self = malloc(sizeof *self);
    if (!self)
        return FAIL_NOMEM(err);
    *self = (s3_store){.base = {.advance = advance, .abandon = abandon, .destroy = destroy},
                       .timeout = given.timeout > 0 ? given.timeout : DEFAULT_TIMEOUT,
                       .attempts = given.attempts ? given.attempts : DEFAULT_ATTEMPTS,
                       .page_size = given.page_size ? given.page_size : DEFAULT_PAGE_SIZE};
    ortet__lock_init(&self->guard);
    status = configure(self, &given, err);
    if (!status)
        return ortet__store_wrap(out, &self->base, err);
    destroy(&self->base);
    return status;
}
