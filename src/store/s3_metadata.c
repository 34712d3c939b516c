#include "store/s3_metadata.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/value.h"
#include "http/url.h"
#include "store/s3_profile.h"

#define SESSION_PATH "latest/api/token"
#define ROLES_PATH "latest/meta-data/iam/security-credentials/"
#define AUTHORIZATION "Authorization: "
#define RENEWAL_MARGIN (300 * SECOND)

enum { MOST_ANSWER_BYTES = 64 << 10 };

ortet_status ortet__s3_metadata(s3_metadata *out, ortet_span url, ortet_error *err) {
    http_url parsed;
    const char *problem = ortet__url_parse(&parsed, url, NULL);
    *out = (s3_metadata){.url = parsed.text};
    if (out->url.failed)
        return FAIL_NOMEM(err);
    if (problem)
        return FAIL(err, ORTET_INVALID, "the metadata service's URL is refused: %s", problem);
    out->is_of_container = out->url.length > parsed.path_start + 1;
    if (!out->is_of_container)
        return ORTET_OK;
    buffer_add_span(&out->authorization_file,
                    ortet_text(getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")));
    if (out->authorization_file.failed)
        return FAIL_NOMEM(err);
    return ortet__s3_add_credential(&out->authorization, AUTHORIZATION,
                                    ortet_text(getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")),
                                    "container token", err);
}

void ortet__s3_metadata_free(s3_metadata *self) {
    FREE_BUFFERS(&self->url, &self->authorization, &self->authorization_file);
}

/* The file is read each time, since its token is replaced every few hours. */
static ortet_status authorize(easy *out, const s3_metadata *service, ortet_error *err) {
    buffer token = {0}, header = {0};
    const buffer *line = &service->authorization;
    ortet_status status = ORTET_OK;
    if (service->authorization_file.length) {
        int failure = ortet__s3_read_file(&token, service->authorization_file.data);
        status = failure ? FAIL(err, ORTET_STORE_ERROR, "cannot read the container's token: %s",
                                strerror(failure))
                         : ortet__s3_add_credential(&header, AUTHORIZATION, buffer_span(&token),
                                                    "container token", err);
        line = &header;
    }
    if (!status && line->length)
        ortet__easy_header(out, line->data);
    FREE_BUFFERS(&token, &header);
    return status;
}

ortet_status ortet__s3_renewal_prepare(fetch *transfer, const s3_renewal *self,
                                       const s3_metadata *service, double patience,
                                       ortet_error *err) {
    const char *path = service->is_of_container      ? ""
                       : self->session_header.length ? ROLES_PATH
                                                     : SESSION_PATH;
    buffer url = {0};
    ortet__buffer_format(&url, "%s%s%s", service->url.data, path, buffer_span(&self->role).data);
    easy *out = ortet__fetch_prepare(transfer, buffer_span(&url).data, MOST_ANSWER_BYTES, patience);
    if (FREE_BUFFERS(&url))
        return FAIL_NOMEM(err);
    if (service->is_of_container)
        return authorize(out, service, err);
    if (self->session_header.length) {
        ortet__easy_header(out, self->session_header.data);
    } else {
        ortet__easy_header(out, "X-aws-ec2-metadata-token-ttl-seconds: 300");
        EASY_SET(out, CUSTOMREQUEST, "PUT");
        EASY_SET(out, POSTFIELDS, "");
    }
    return ORTET_OK;
}

/* Shortly before the keys expire, but no sooner than halfway there. */
static uint64_t renewal_time(const char *expiration) {
    uint64_t now = clock_read(CLOCK_REALTIME);
    struct tm parts = {0};
    if (!strptime(expiration, "%Y-%m-%dT%H:%M:%S", &parts))
        return now + RENEWAL_MARGIN;
    uint64_t left = time_until(time_from_seconds((double)timegm(&parts)), now);
    return now + left - min_u64(left / 2, RENEWAL_MARGIN);
}

static ortet_status read_keys(s3_renewal *self, ortet_span body, ortet_error *err) {
    ortet_value *answer = NULL;
    ortet_status status = ortet_value_from_json(&answer, body, NULL);
    if (!status) {
        status = ortet__s3_keys(&self->keys, value_text(answer, "AccessKeyId"),
                                value_text(answer, "SecretAccessKey"), value_text(answer, "Token"),
                                NULL);
        self->renew_at = renewal_time(value_text(answer, "Expiration").data);
    }
    ortet_value_free(answer);
    if (status == ORTET_NOMEM)
        return FAIL_NOMEM(err);
    return status || !self->keys.access.length
               ? FAIL(err, ORTET_STORE_ERROR, "the metadata service gave no credentials")
               : ORTET_OK;
}

ortet_status ortet__s3_renewal_take(s3_renewal *self, const s3_metadata *service, ortet_span body,
                                    ortet_error *err) {
    if (service->is_of_container || self->role.length)
        return read_keys(self, body, err);
    bool is_role = self->session_header.length;
    ortet_span word = span_take_until(&body, "\r\n");
    bool is_fit = word.length;
    for (size_t i = 0; i < word.length; i++)
        is_fit &=
            is_role ? ascii_is_alnum_or(word.data[i], "+=,.@_-") : !ascii_is_control(word.data[i]);
    if (!is_fit)
        return FAIL(err, ORTET_STORE_ERROR, "the metadata service gave no %s",
                    is_role ? "role" : "session");
    buffer *to = is_role ? &self->role : &self->session_header;
    buffer_add_text(to, is_role ? "" : "X-aws-ec2-metadata-token: ");
    ortet__buffer_add(to, word.data, word.length);
    return to->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

void ortet__s3_renewal_free(s3_renewal *self) {
    FREE_BUFFERS(&self->session_header, &self->role);
    ortet__s3_keys_free(&self->keys);
}
