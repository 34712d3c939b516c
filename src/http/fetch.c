#include "http/fetch.h"

#include "base/clock.h"
#include "base/text.h"

/* Enough of an error's body to tell its cause, however little the caller wants of a success. */
enum { MOST_ERROR_BYTES = 64 << 10 };

ortet_status ortet__fetch_open(fetch *out, ortet_error *err) {
    denial why = {0};
    *out = (fetch){.curl = ortet__libcurl(&why)};
    if (!out->curl) {
        ortet_status status = FAIL(err, ORTET_SYSTEM, "%s", buffer_span(&why.message).data);
        ortet__buffer_free(&why.message);
        return status;
    }
    out->easy = out->curl->easy_init();
    return ortet__multi_open(&out->multi, out->curl) && out->easy ? ORTET_OK : FAIL_NOMEM(err);
}

static void finish(fetch *self) {
    if (self->is_active)
        (void)self->curl->multi_remove_handle(self->multi.handle, self->easy);
    self->is_active = false;
    self->curl->slist_free_all(self->headers);
    self->headers = NULL;
}

void ortet__fetch_close(fetch *self) {
    if (!self->curl)
        return;
    finish(self);
    self->curl->easy_cleanup(self->easy);
    if (self->multi.handle)
        (void)self->curl->multi_cleanup(self->multi.handle);
    ortet__buffer_free(&self->body);
    *self = (fetch){0};
}

static size_t take_body(char *data, size_t size, size_t count, void *argument) {
    fetch *self = argument;
    size_t length = size * count;
    (void)self->curl->easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &self->status);
    if (self->status / 100 != 2 && self->body.length + length > MOST_ERROR_BYTES)
        return 0;
    self->too_large = self->status / 100 == 2 && length > self->most - self->body.length;
    if (!self->too_large)
        ortet__buffer_add(&self->body, data, length);
    return self->too_large || self->body.failed ? 0 : length;
}

void ortet__fetch_prepare(fetch *self, const char *url, uint64_t most, double patience) {
    const double day = 86400;
    finish(self);
    ortet__buffer_free(&self->body);
    self->curl->easy_reset(self->easy);
    self->code = CURLE_OK;
    self->status = 0;
    self->most = most;
    self->too_large = false;
    long milliseconds = (long)((patience < day ? patience : day) * 1000) + 1;
    FETCH_SET(self, URL, url);
    FETCH_SET(self, PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    FETCH_SET(self, PROXY, "");
    FETCH_SET(self, NOSIGNAL, (long)!self->curl->may_raise_sigpipe);
    FETCH_SET(self, USERAGENT, "ortet/" ORTET_VERSION);
    FETCH_SET(self, CONNECTTIMEOUT_MS, milliseconds);
    FETCH_SET(self, LOW_SPEED_LIMIT, 1L);
    FETCH_SET(self, LOW_SPEED_TIME, (milliseconds + 998) / 1000);
    FETCH_SET(self, WRITEFUNCTION, take_body);
    FETCH_SET(self, WRITEDATA, self);
}

void ortet__fetch_header(fetch *self, const char *line) {
    struct curl_slist *longer = self->curl->slist_append(self->headers, line);
    if (longer)
        self->headers = longer;
    else
        self->code = CURLE_OUT_OF_MEMORY;
}

bool ortet__fetch_advance(fetch *self) {
    const libcurl *curl = self->curl;
    int left = 0;
    if (!self->is_active) {
        FETCH_SET(self, HTTPHEADER, self->headers);
        self->is_active = !self->code && !curl->multi_add_handle(self->multi.handle, self->easy);
    }
    bool failed = !self->is_active || ortet__multi_advance(&self->multi);
    const CURLMsg *message = failed ? NULL : curl->multi_info_read(self->multi.handle, &left);
    if (!failed && !message)
        return false;
    if (!self->code)
        self->code = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    (void)curl->easy_getinfo(self->easy, CURLINFO_RESPONSE_CODE, &self->status);
    finish(self);
    return true;
}

ortet_status ortet__download(buffer *out, const char *url, uint64_t most, ortet_error *err) {
    enum { PATIENCE = 30, MOST_REDIRECTS = 10 };
    fetch self;
    ortet_status status = ortet__fetch_open(&self, err);
    if (!status) {
        ortet__fetch_prepare(&self, url, most, PATIENCE);
        FETCH_SET(&self, FOLLOWLOCATION, 1L);
        FETCH_SET(&self, MAXREDIRS, (long)MOST_REDIRECTS);
        while (!ortet__fetch_advance(&self)) {
            wait_set next = {.deadline = NEVER};
            ortet__multi_await(&next, &self.multi);
            ortet__wait(&next);
        }
    }
    if (status || self.body.failed)
        status = status ? status : FAIL_NOMEM(err);
    else if (self.too_large)
        status =
            FAIL(err, ORTET_LIMIT, "the download is larger than %s", ortet__size_text(most).text);
    else if (self.status >= 400 || (!self.code && self.status != 200))
        status = FAIL(err, ORTET_SYSTEM, "the download failed with HTTP status %ld", self.status);
    else if (self.code)
        status =
            FAIL(err, ORTET_SYSTEM, "the download failed: %s", self.curl->easy_strerror(self.code));
    if (!status) {
        *out = self.body;
        self.body = (buffer){0};
    }
    ortet__fetch_close(&self);
    return status;
}
