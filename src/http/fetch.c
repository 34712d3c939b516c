#include "http/fetch.h"

#include "base/clock.h"
#include "base/text.h"

/* Enough of an error's body to tell its cause, however little the caller wants of a success. */
enum { MOST_ERROR_BYTES = 64 << 10 };

void ortet__fetch_close(fetch *self) {
    ortet__easy_close(&self->easy);
    ortet__multi_close(&self->multi);
    ortet__buffer_free(&self->body);
}

static size_t take_body(char *data, size_t size, size_t count, void *argument) {
    fetch *self = argument;
    size_t length = size * count;
    (void)ortet__curl.easy_getinfo(self->easy.handle, CURLINFO_RESPONSE_CODE, &self->status);
    if (self->status / 100 != 2 && self->body.length + length > MOST_ERROR_BYTES)
        return 0;
    self->too_large = self->status / 100 == 2 && length > self->most - self->body.length;
    if (!self->too_large)
        ortet__buffer_add(&self->body, data, length);
    return self->too_large || self->body.failed ? 0 : length;
}

easy *ortet__fetch_prepare(fetch *self, const char *url, uint64_t most, double patience) {
    const double day = 86400;
    long milliseconds = (long)((patience < day ? patience : day) * 1000) + 1;
    ortet__buffer_free(&self->body);
    self->status = 0;
    self->most = most;
    self->too_large = false;
    easy *request = &self->easy;
    ortet__easy_prepare(request, &self->multi, url);
    EASY_SET(request, PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
    EASY_SET(request, CONNECTTIMEOUT_MS, milliseconds);
    EASY_SET(request, LOW_SPEED_LIMIT, 1L);
    EASY_SET(request, LOW_SPEED_TIME, (milliseconds + 998) / 1000);
    EASY_SET(request, WRITEFUNCTION, take_body);
    EASY_SET(request, WRITEDATA, self);
    return request;
}

bool ortet__fetch_advance(fetch *self) {
    if (!self->is_active && (self->code = ortet__easy_start(&self->easy)))
        return true;
    CURLMcode failure = ortet__multi_advance(&self->multi, &(bool){false});
    const CURLMsg *message = ortet__curl.multi_info_read(self->multi.handle, &(int){0});
    self->is_active = !failure && !message;
    if (self->is_active)
        return false;
    self->code = message ? message->data.result : CURLE_OUT_OF_MEMORY;
    (void)ortet__curl.easy_getinfo(self->easy.handle, CURLINFO_RESPONSE_CODE, &self->status);
    return true;
}

static ortet_status download(fetch *self, const char *url, uint64_t most, ortet_error *err) {
    enum { PATIENCE = 30, MOST_REDIRECTS = 10 };
    easy *request = ortet__fetch_prepare(self, url, most, PATIENCE);
    EASY_SET(request, FOLLOWLOCATION, 1L);
    EASY_SET(request, MAXREDIRS, (long)MOST_REDIRECTS);
    while (!ortet__fetch_advance(self)) {
        wait_set next = {.deadline = NEVER};
        ortet__multi_await(&next, &self->multi);
        ortet__wait(&next);
    }
    if (self->body.failed)
        return FAIL_NOMEM(err);
    if (self->too_large)
        return FAIL(err, ORTET_LIMIT, "the download is larger than %s",
                    ortet__size_text(most).text);
    if (self->status >= 400 || (!self->code && self->status != 200))
        return FAIL(err, ORTET_SYSTEM, "the download failed with HTTP status %ld", self->status);
    if (self->code)
        return FAIL(err, ORTET_SYSTEM, "the download failed: %s",
                    ortet__curl.easy_strerror(self->code));
    return ORTET_OK;
}

ortet_status ortet__download(buffer *out, const char *url, uint64_t most, ortet_error *err) {
    fetch self = {0};
    ortet_status status = ortet__multi_open(&self.multi, err);
    if (!status && !(status = download(&self, url, most, err))) {
        *out = self.body;
        self.body = (buffer){0};
    }
    ortet__fetch_close(&self);
    return status;
}
