#include "store/s3_settings.h"

#include <stdlib.h>

#include "http/url.h"
#include "store/s3_profile.h"

static ortet_span variable(const char *name) {
    return ortet_text(getenv(name));
}

static ortet_span first_of(ortet_span a, ortet_span b) {
    return a.length ? a : b;
}

/* Credentials come from files, and so with line ends. */
ortet_status ortet__s3_add_credential(buffer *out, const char *before, ortet_span given,
                                      const char *what, ortet_error *err) {
    ortet_span text = span_trim(given, " \t\r\n");
    for (size_t i = 0; i < text.length; i++)
        if (ascii_is_control(text.data[i]))
            return FAIL(err, ORTET_INVALID, "the S3 store's %s holds a control character", what);
    if (text.length)
        ortet__buffer_format(out, "%s%.*s", before, (int)text.length, text.data);
    return out->failed ? FAIL_NOMEM(err) : ORTET_OK;
}

ortet_status ortet__s3_keys(s3_keys *out, ortet_span access, ortet_span secret, ortet_span token,
                            ortet_error *err) {
    ortet_status status = ortet__s3_add_credential(&out->access, "", access, "access key", err);
    if (!status)
        status = ortet__s3_add_credential(&out->secret, "", secret, "secret key", err);
    if (!status)
        status = ortet__s3_add_credential(&out->token_header, "x-amz-security-token: ", token,
                                          "session token", err);
    if (!status && !out->access.length != !out->secret.length)
        return FAIL(err, ORTET_INVALID, "the S3 store needs both an access key and a secret key");
    return status;
}

void ortet__s3_keys_free(s3_keys *self) {
    FREE_BUFFERS(&self->access, &self->secret, &self->token_header);
}

/* To pass over such a setting would be to act as someone else. */
static ortet_status check_profile(const s3_profile *profile, bool has_keys, ortet_error *err) {
    static const char *const indirect[] = {"credential_process", "role_arn", "sso_session",
                                           "sso_start_url"};
    /* Keys come before a process, and after the rest. */
    for (size_t i = has_keys; i < COUNT_OF(indirect); i++)
        if (ortet__s3_profile_get(profile, indirect[i]).length)
            return FAIL(err, ORTET_INVALID,
                        "the AWS profile \"%.100s\" gets its credentials by %s, which Ortet does "
                        "not follow; set the variables that `aws configure export-credentials "
                        "--format env` prints, or give an empty access key for a public bucket",
                        profile->name, indirect[i]);
    return ORTET_OK;
}

static ortet_status keys_of_profile(s3_keys *out, const s3_profile *profile, ortet_error *err) {
    ortet_span access = ortet__s3_profile_get(profile, "aws_access_key_id");
    ortet_span secret = ortet__s3_profile_get(profile, "aws_secret_access_key");
    if (!access.length != !secret.length)
        return FAIL(err, ORTET_INVALID,
                    "the AWS profile \"%.100s\" needs both aws_access_key_id and "
                    "aws_secret_access_key",
                    profile->name);
    ortet_status status = check_profile(profile, access.length, err);
    return status ? status
                  : ortet__s3_keys(out, access, secret,
                                   ortet__s3_profile_get(profile, "aws_session_token"), err);
}

static ortet_status find_keys(s3_settings *out, const ortet_s3_options *given,
                              const s3_profile *profile, ortet_error *err) {
    ortet_span token = ortet_text(given->session_token);
    if (given->access_key || given->secret_key)
        return ortet__s3_keys(&out->keys, ortet_text(given->access_key),
                              ortet_text(given->secret_key), token, err);
    buffer_add_span(&out->metadata_url, ortet_text(given->metadata_url));
    if (out->metadata_url.length)
        return ORTET_OK;
    ortet_span access = variable("AWS_ACCESS_KEY_ID"), secret = variable("AWS_SECRET_ACCESS_KEY");
    if (!given->profile && (access.length || secret.length))
        return ortet__s3_keys(&out->keys, access, secret,
                              given->session_token ? token : variable("AWS_SESSION_TOKEN"), err);
    ortet_status status = keys_of_profile(&out->keys, profile, err);
    if (!status && !out->keys.access.length)
        buffer_add_span(&out->metadata_url, variable("ORTET_S3_METADATA_URL"));
    return status;
}

static void find_server(s3_settings *out, const ortet_s3_options *given,
                        const s3_profile *profile) {
    ortet_span region = first_of(variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"));
    region = first_of(region, ortet__s3_profile_get(profile, "region"));
    buffer_add_span(&out->region, given->region ? ortet_text(given->region)
                                                : first_of(region, ortet_text("us-east-1")));
    ortet_span endpoint = first_of(variable("AWS_ENDPOINT_URL_S3"), variable("AWS_ENDPOINT_URL"));
    endpoint = first_of(endpoint, ortet__s3_profile_endpoint(profile));
    buffer_add_span(&out->endpoint, first_of(ortet_text(given->endpoint), endpoint));
    ortet_span bundle =
        first_of(variable("AWS_CA_BUNDLE"), ortet__s3_profile_get(profile, "ca_bundle"));
    buffer_add_span(&out->ca_file, first_of(ortet_text(given->ca_file), bundle));
}

ortet_status ortet__s3_settings(s3_settings *out, const ortet_s3_options *given, ortet_error *err) {
    *out = (s3_settings){0};
    ortet_span named = first_of(variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"));
    const char *name = given->profile ? given->profile : named.length ? named.data : "default";
    s3_profile profile;
    ortet_status status = ortet__s3_profile_open(&profile, name, err);
    /* A store that brings its own keys has no need of the environment's profile. */
    bool is_needed =
        given->profile || (named.length && !given->access_key && !given->metadata_url &&
                           !variable("AWS_ACCESS_KEY_ID").length);
    if (!status && is_needed && !ortet__s3_profile_exists(&profile))
        status = FAIL(err, ORTET_INVALID,
                      "the AWS profile \"%.100s\" is in neither the credentials file nor the "
                      "config file",
                      name);
    if (!status)
        status = find_keys(out, given, &profile, err);
    if (!status)
        find_server(out, given, &profile);
    ortet__s3_profile_free(&profile);
    bool failed = out->region.failed || out->endpoint.failed || out->ca_file.failed ||
                  out->metadata_url.failed;
    return failed ? FAIL_NOMEM(err) : status;
}

void ortet__s3_settings_free(s3_settings *self) {
    FREE_BUFFERS(&self->region, &self->endpoint, &self->ca_file, &self->metadata_url);
    ortet__s3_keys_free(&self->keys);
}
