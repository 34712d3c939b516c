/* A store in an S3 bucket. libcurl signs the requests. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/hostfile.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/word_list.h"
#include "store/s3_metadata.h"
#include "store/s3_text.h"
#include "store/store.h"

enum {
    /* Before this, libcurl signs neither our headers nor a body that holds a NUL. */
    OLDEST_LIBCURL = 0x075700,
    DEFAULT_TIMEOUT = 30,
    DEFAULT_ATTEMPTS = 4,
    DEFAULT_PAGE_SIZE = 1000,
    MOST_PAGE_BYTES = 64 << 20,
    MOST_IDLE = 16,
    MOST_MOVES = 2
};
#define FIRST_PAUSE (100 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)
#define NO_OBJECTS_TAG "\"00000000000000000000000000000000\""

/* An odd key (s3_text.h) is the object of that very name if a list shows one, and we have stored
 * none under its marked name. The odd name is never sent to a server that has not listed it. */
typedef enum s3_stage { SEEKING_ODD, SEEKING_MARKED, SERVING } s3_stage;

/* A conditional put reads the object, and then writes on condition that its tag is the same. Some
 * servers ignore conditions, so a store's first such put is preceded by one that must be refused.
 */
typedef enum s3_step { STEP_READ, STEP_PROBE, STEP_WRITE } s3_step;

typedef struct region_name {
    char text[72];
} region_name;

/* How far a request has come. */
typedef struct s3_progress {
    s3_stage stage;
    buffer name;  /* of the object that is sought or served */
    buffer token; /* of the list's next page */
    s3_listing listing;
    bool is_renewing, has_renewed;
    s3_renewal renewal;
    ortet_error by_path; /* why a list by path failed, once it is tried by host */

    s3_step step;
    char tag[160];   /* of the object that was read */
    bool is_unclear; /* an attempt to write has failed, but may have had its effect */

    uint32_t attempts, moves;
    uint64_t send_at; /* 0 while an attempt is under way */

    /* Of the attempt under way. */
    bool is_signed, is_folder;
    region_name asked_in, found_in;
} s3_progress;

/* A connection, and the request that has it. */
typedef struct s3_line {
    fetch transfer;
    unsigned generation;
    s3_progress now;
} s3_line;

typedef struct s3_store {
    store_backend backend;
    s3_place place;
    s3_metadata metadata;
    double timeout;
    uint32_t attempts, page_size;
    /* What the server has shown of itself. */
    atomic_bool is_by_host, keeps_slashes, checks_conditions;

    lock guard;           /* of what follows */
    s3_settings settings; /* of which only the keys change */
    uint64_t renew_at;
    region_name region;
    bool has_moved; /* to that region, as the server asked */
    s3_line *idle[MOST_IDLE];
    size_t idle_count;
} s3_store;

/* ---- Connections. */

/* A connection from before the host's fork() is the parent's too, and closing it would end TLS. */
static void free_line(s3_line *line) {
    if (line->generation == ortet__generation())
        ortet__fetch_close(&line->transfer);
    free(line);
}

static s3_line *take_line(s3_store *self, ortet_error *err) {
    lock_take(&self->guard);
    s3_line *line = self->idle_count ? self->idle[--self->idle_count] : NULL;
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
    if (!ortet__multi_open(&line->transfer.multi, err))
        return line;
    free_line(line);
    return NULL;
}

static void give_line(s3_store *self, s3_line *line) {
    FREE_BUFFERS(&line->transfer.body, &line->now.name, &line->now.token);
    ortet__s3_renewal_free(&line->now.renewal);
    lock_take(&self->guard);
    bool kept = self->idle_count < MOST_IDLE && !line->transfer.is_active;
    if (kept)
        self->idle[self->idle_count++] = line;
    lock_release(&self->guard);
    if (!kept)
        free_line(line);
}

/* ---- Asking. */

static region_name region_named(ortet_span text) {
    region_name name = {""};
    if (ortet__s3_is_region(text))
        memcpy(name.text, text.data, text.length);
    return name;
}

static bool is_listing(const s3_progress *now, const store_request *request) {
    return !now->is_renewing && (request->verb == STORE_LIST || now->stage != SERVING);
}

static bool is_reading(const s3_progress *now, const store_request *request) {
    return !now->is_renewing && !is_listing(now, request) && now->step == STEP_READ;
}

static bool has_condition(const s3_progress *now, const store_request *request) {
    return !now->is_renewing && request->change == CHANGE_IF_EXPECTED && now->step != STEP_READ;
}

static void enter(const s3_store *self, s3_progress *now, store_request *request, s3_stage stage,
                  bool is_marked) {
    ortet_span key = ortet_text(request->key);
    now->stage = stage;
    ortet__buffer_free(&now->token);
    ortet__buffer_cut(&now->name, 0);
    if (is_marked)
        ortet__s3_marked_name(&now->name, key);
    else
        ortet__buffer_add(&now->name, key.data, key.length);
    if (now->name.failed)
        (void)FAIL_NOMEM(&request->failure);
    /* A name comes first among those that start with it. */
    bool is_direct = stage == SEEKING_MARKED || (stage == SEEKING_ODD && self->keeps_slashes &&
                                                 ortet__s3_oddness(key) == S3_ODD_SLASHES);
    now->listing.start = is_direct ? buffer_span(&now->name) : ortet__s3_safe_start(key);
    now->listing.page_size = is_direct ? 1 : self->page_size;
}

static void begin(const s3_store *self, s3_progress *now, store_request *request) {
    *now = (s3_progress){.listing = {buffer_span(&self->place.path),
                                     self->is_by_host ? 0 : self->place.bucket_length},
                         .send_at = 1};
    if (request->verb == STORE_PUT && request->change != CHANGE_IF_EXPECTED)
        now->step = STEP_WRITE;
    bool is_odd = request->verb != STORE_LIST && ortet__s3_oddness(ortet_text(request->key));
    enter(self, now, request, is_odd ? SEEKING_ODD : SERVING, !is_odd);
}

static void sign(s3_store *self, s3_line *line, ortet_span body) {
    easy *out = &line->transfer.easy;
    char text[96];
    (void)snprintf(text, sizeof text, "x-amz-content-sha256: %s",
                   ortet__digest_text(ortet__sha256(&body, 1)).text);
    ortet__easy_header(out, text);
    (void)snprintf(text, sizeof text, "aws:amz:%s:s3", line->now.asked_in.text);
    EASY_SET(out, AWS_SIGV4, text);
    lock_take(&self->guard);
    const s3_keys *keys = &self->settings.keys;
    if (keys->token_header.length)
        ortet__easy_header(out, keys->token_header.data);
    EASY_SET(out, USERNAME, keys->access.data);
    EASY_SET(out, PASSWORD, keys->secret.data);
    lock_release(&self->guard);
}

/* A server that keeps objects as files may give a folder as an empty object, with an empty tag. */
static size_t take_header(char *data, size_t size, size_t count, void *argument) {
    s3_progress *now = argument;
    ortet_span header = {data, size * count};
    if (span_skip(&header, "etag:")) {
        ortet_span tag = span_trim(header, " \r\n");
        now->is_folder = span_equals(tag, "\"\"");
        if (now->step == STEP_READ && tag.length < sizeof now->tag &&
            !memchr(tag.data, '\r', tag.length))
            (void)snprintf(now->tag, sizeof now->tag, "%.*s", (int)tag.length, tag.data);
    } else if (span_skip(&header, "x-amz-bucket-region:")) {
        now->found_in = region_named(span_trim(header, " \r\n"));
    }
    return size * count;
}

static void add_condition(s3_line *line, const store_request *request) {
    char header[sizeof line->now.tag + 16] = "If-None-Match: *";
    if (line->now.step == STEP_PROBE || request->expected)
        (void)snprintf(header, sizeof header, "If-Match: %s",
                       line->now.step == STEP_PROBE ? NO_OBJECTS_TAG : line->now.tag);
    ortet__easy_header(&line->transfer.easy, header);
    /* If a reused connection breaks, libcurl sends the request again and does not tell us. */
    EASY_SET(&line->transfer.easy, FRESH_CONNECT, 1L);
}

static void prepare_for_bucket(s3_store *self, s3_line *line, const store_request *request) {
    s3_progress *now = &line->now;
    bool lists = is_listing(now, request), puts = !lists && now->step != STEP_READ;
    buffer url = {0};
    lock_take(&self->guard);
    now->asked_in = self->region;
    if (self->has_moved)
        ortet__s3_origin_in(&url, buffer_span(&self->place.origin), ortet_text(self->region.text));
    else
        buffer_add_text(&url, self->place.origin.data);
    now->is_signed = self->settings.keys.access.length;
    lock_release(&self->guard);
    if (lists)
        ortet__s3_list_target(&url, &now->listing, buffer_span(&now->token));
    else
        ortet__s3_object_target(&url, now->listing.path, buffer_span(&now->name));
    easy *out =
        ortet__fetch_prepare(&line->transfer, buffer_span(&url).data,
                             lists || puts ? MOST_PAGE_BYTES : request->most, self->timeout);
    if (FREE_BUFFERS(&url))
        out->code = CURLE_OUT_OF_MEMORY;
    EASY_SET(out, PATH_AS_IS, 1L);
    EASY_SET(out, HEADERFUNCTION, take_header);
    EASY_SET(out, HEADERDATA, now);
    if (self->settings.ca_file.length)
        ortet__easy_trust(out, self->settings.ca_file.data);
    if (has_condition(now, request))
        add_condition(line, request);
    if (puts && request->change == CHANGE_DELETE) {
        EASY_SET(out, CUSTOMREQUEST, "DELETE");
    } else if (puts) {
        ortet__easy_header(out, "Content-Type: application/octet-stream");
        EASY_SET(out, CUSTOMREQUEST, "PUT");
        EASY_SET(out, POSTFIELDSIZE_LARGE, (curl_off_t)request->value.length);
        EASY_SET(out, POSTFIELDS, request->value.data);
    }
    if (now->is_signed)
        sign(self, line, puts ? request->value : ortet_text(""));
}

static void prepare(s3_store *self, s3_line *line, store_request *request) {
    s3_progress *now = &line->now;
    now->is_folder = false;
    if (now->step == STEP_READ)
        now->tag[0] = 0;
    now->found_in = (region_name){""};
    if (self->metadata.url.length && !now->has_renewed) {
        lock_take(&self->guard);
        now->is_renewing |= clock_read(CLOCK_REALTIME) >= self->renew_at;
        lock_release(&self->guard);
    }
    if (now->is_renewing)
        (void)ortet__s3_renewal_prepare(&line->transfer, &now->renewal, &self->metadata,
                                        self->timeout, &request->failure);
    else
        prepare_for_bucket(self, line, request);
}

/* ---- Successes. Here and below, a function that returns false has another attempt follow. */

static void take_keys(s3_store *self, s3_line *line, store_request *request) {
    s3_renewal *renewal = &line->now.renewal;
    if (ortet__s3_renewal_take(renewal, &self->metadata, buffer_span(&line->transfer.body),
                               &request->failure) ||
        !renewal->keys.access.length)
        return;
    lock_take(&self->guard);
    s3_keys old = self->settings.keys;
    self->settings.keys = renewal->keys;
    self->renew_at = renewal->renew_at;
    lock_release(&self->guard);
    renewal->keys = old;
    ortet__s3_renewal_free(renewal);
    line->now.is_renewing = false;
    line->now.has_renewed = true;
}

static void answer_name(store_request *request, const char *name) {
    buffer key = {0};
    ortet__s3_key_of(&key, ortet_text(name));
    (void)ortet__store_answer_key(request, buffer_span(&key));
    request->data.failed |= FREE_BUFFERS(&key);
}

static bool take_page(s3_store *self, s3_line *line, store_request *request) {
    s3_progress *now = &line->now;
    buffer names = {0};
    bool has_it = false, is_past_it = false, shows_slashes = false;
    (void)ortet__s3_read_page(&names, &now->token, &now->listing, buffer_span(&line->transfer.body),
                              &request->failure);
    EACH_WORD (name, &names) {
        int order = strcmp(name, buffer_span(&now->name).data);
        has_it |= order == 0;
        is_past_it |= order > 0;
        shows_slashes |= name[0] == '/' || strstr(name, "//");
        if (request->verb == STORE_LIST)
            answer_name(request, name);
    }
    ortet__buffer_free(&names);
    if (now->by_path.status)
        self->is_by_host = true;
    now->by_path.status = ORTET_OK;
    bool is_news = shows_slashes && !atomic_exchange(&self->keeps_slashes, true);
    if (now->stage == SERVING)
        return !now->token.length;
    if (!has_it && !is_past_it && now->token.length) {
        if (is_news && now->stage == SEEKING_ODD)
            enter(self, now, request, SEEKING_ODD, false);
    } else if (now->stage == SEEKING_ODD && has_it && request->change == CHANGE_DELETE) {
        enter(self, now, request, SERVING, false);
    } else if (now->stage == SEEKING_ODD) {
        enter(self, now, request, has_it ? SEEKING_MARKED : SERVING, true);
    } else {
        enter(self, now, request, SERVING, has_it);
    }
    return false;
}

/* An odd key may be held under both its names. The marked one hides the other, so it goes last. */
static bool take_deletion(const s3_store *self, s3_progress *now, store_request *request) {
    ortet_span name = buffer_span(&now->name);
    bool is_last = !ortet__s3_oddness(ortet_text(request->key)) || !span_equals(name, request->key);
    if (!is_last)
        enter(self, now, request, SERVING, true);
    return is_last;
}

/* `held` is NULL if the object is absent. */
static bool take_old_value(const s3_store *self, s3_progress *now, store_request *request,
                           const ortet_span *held) {
    if (!ortet__store_expects(request, held))
        return true;
    if (held && !now->tag[0])
        (void)FAIL(&request->failure, ORTET_STORE_ERROR,
                   "S3 gave no ETag, which a conditional put needs");
    now->step = self->checks_conditions ? STEP_WRITE : STEP_PROBE;
    return false;
}

static bool take_answer(s3_store *self, s3_line *line, store_request *request) {
    fetch *transfer = &line->transfer;
    if (line->now.is_renewing) {
        take_keys(self, line, request);
        return false;
    }
    if (is_listing(&line->now, request))
        return take_page(self, line, request);
    if (request->change == CHANGE_DELETE)
        return take_deletion(self, &line->now, request);
    bool found = transfer->body.length || !line->now.is_folder;
    ortet_span body = buffer_span(&transfer->body);
    if (request->verb == STORE_PUT && line->now.step == STEP_READ)
        return take_old_value(self, &line->now, request, found ? &body : NULL);
    if (line->now.step == STEP_PROBE)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR,
                   "this S3 server ignores If-Match, so it cannot make a conditional put; it has "
                   "stored the value regardless");
    if (request->verb == STORE_GET) {
        request->found = found;
        request->data = transfer->body;
        transfer->body = (buffer){0};
    }
    return true;
}

/* ---- Failures. */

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
               transfer->status == 408 || span_equals(code, "RequestTimeout") ||
               span_equals(code, "ConditionalRequestConflict");
    }
}

/* It doubles with each attempt, and half of it is random so that clients do not move in step. */
static uint64_t pause_after(uint32_t attempts) {
    uint64_t pause = min_u64(FIRST_PAUSE << min_u64(attempts - 1, 16), LONGEST_PAUSE), dice = 0;
    (void)ortet__entropy(&dice, sizeof dice);
    return pause / 2 + dice % (pause / 2);
}

/* In seconds; 0 if the server names none. */
static double wanted_pause(const fetch *transfer) {
    curl_off_t seconds = 0;
    if (transfer->status >= 300)
        (void)ortet__curl.easy_getinfo(transfer->easy.handle, CURLINFO_RETRY_AFTER, &seconds);
    return (double)seconds;
}

static bool is_elsewhere(const s3_line *line) {
    long status = line->transfer.status;
    return line->now.found_in.text[0] &&
           (status / 100 == 3 ||
            (status == 400 && strcmp(line->now.found_in.text, line->now.asked_in.text) != 0));
}

/* A Location is never followed: it could lead the credentials anywhere. */
static void move_to_region(s3_store *self, region_name region) {
    lock_take(&self->guard);
    self->region = region;
    self->has_moved = true;
    lock_release(&self->guard);
}

static void explain(ortet_error *err, const s3_line *line, ortet_span code) {
    const fetch *transfer = &line->transfer;
    const s3_progress *now = &line->now;
    const char *who = now->is_renewing ? "the metadata service" : "S3";
    bool lacks_keys = transfer->status == 403 && !now->is_signed && !now->is_renewing;
    char after[128] = "";
    if (is_elsewhere(line))
        (void)snprintf(after, sizeof after, " (the bucket is in %s)", now->found_in.text);
    else if (wanted_pause(transfer) > 0)
        (void)snprintf(after, sizeof after, " (it asks for a pause of %.0f s)",
                       wanted_pause(transfer));
    else if (now->attempts > 1)
        (void)snprintf(after, sizeof after, " (after %u attempts)", now->attempts);
    if (transfer->too_large)
        (void)FAIL(err, ORTET_LIMIT, "%s's answer is larger than the limit of %s", who,
                   ortet__size_text(transfer->most).text);
    else if (transfer->body.failed || transfer->code == CURLE_OUT_OF_MEMORY)
        (void)FAIL_NOMEM(err);
    else if (transfer->status >= 300)
        (void)FAIL(err, ORTET_STORE_ERROR, "%s answered %swith status %ld%s%.*s%s", who,
                   lacks_keys ? "a request that had no credentials " : "", transfer->status,
                   code.length ? ": " : "", (int)code.length, code.data, after);
    else if (!transfer->code)
        (void)FAIL(err, ORTET_STORE_ERROR, "S3 did not answer with a list of keys");
    else
        (void)FAIL(err, ORTET_STORE_ERROR, "the request to %s failed: %s%s", who,
                   ortet__curl.easy_strerror(transfer->code), after);
}

/* An object's URL is the same whether the host or the path names its bucket. A list's is not. */
static bool take_refused_list(s3_store *self, s3_line *line, store_request *request,
                              ortet_span code) {
    s3_progress *now = &line->now;
    if (self->place.may_be_by_host && now->listing.bucket_length && !now->token.length) {
        explain(&now->by_path, line, code);
        now->listing.bucket_length = 0;
        return false;
    }
    /* Who may not list can still reach the marked name. */
    if (now->stage != SERVING && line->transfer.status == 403)
        enter(self, now, request, SERVING, true);
    else if (now->by_path.status)
        request->failure = now->by_path;
    else
        explain(&request->failure, line, code);
    return false;
}

static bool take_failed_condition(s3_store *self, s3_progress *now, store_request *request) {
    if (now->step == STEP_PROBE) {
        self->checks_conditions = true;
        now->step = STEP_WRITE;
        now->attempts = 0;
        return false;
    }
    /* What is in the way may be our own value, and a caller who tried again would apply it twice.
     */
    if (now->is_unclear)
        (void)FAIL(&request->failure, ORTET_STORE_ERROR,
                   "S3's answer to a conditional put was lost, so the value may have been stored");
    request->is_outdated = true;
    return true;
}

/* False where the server has said that it did nothing, or was never reached. */
static bool may_have_acted(const fetch *transfer) {
    if (transfer->status >= 300)
        return transfer->status >= 500 && transfer->status != 503;
    return transfer->code != CURLE_COULDNT_RESOLVE_HOST && transfer->code != CURLE_COULDNT_CONNECT;
}

static bool take_failure(s3_store *self, s3_line *line, store_request *request) {
    const fetch *transfer = &line->transfer;
    s3_progress *now = &line->now;
    ortet_span body = transfer->status >= 300 ? buffer_span(&transfer->body) : ortet_text("");
    ortet_span code = ortet__s3_error_word(body, "<Code>");
    bool lists = is_listing(now, request);
    /* A missing bucket is a 404 too. */
    bool is_absent = transfer->status == 404 && !transfer->code &&
                     (span_equals(code, "NoSuchKey") || !body.length);
    if (is_absent && is_reading(now, request))
        return request->verb == STORE_GET || take_old_value(self, now, request, NULL);
    if (is_absent && request->change == CHANGE_DELETE && !lists && !now->is_renewing)
        return take_deletion(self, now, request);
    if (has_condition(now, request) && (is_absent || transfer->status == 412))
        return take_failed_condition(self, now, request);
    if (has_condition(now, request) && now->step == STEP_WRITE)
        now->is_unclear |= may_have_acted(transfer);
    if (!now->found_in.text[0])
        now->found_in = region_named(ortet__s3_error_word(body, "<Region>"));
    if (!now->is_renewing && is_elsewhere(line) && now->moves++ < MOST_MOVES) {
        move_to_region(self, now->found_in);
        return false;
    }
    if (self->metadata.url.length && !now->has_renewed && !now->is_renewing &&
        span_equals(code, "ExpiredToken")) {
        now->is_renewing = true;
        return false;
    }
    if (lists && !transfer->code && !may_pass(transfer, code))
        return take_refused_list(self, line, request, code);
    double wanted = wanted_pause(transfer);
    if (++now->attempts < self->attempts && may_pass(transfer, code) && wanted <= self->timeout)
        now->send_at =
            time_add(clock_now(), max_u64(pause_after(now->attempts), time_from_seconds(wanted)));
    else
        explain(&request->failure, line, code);
    return false;
}

/* ---- The back end. */

/* Takes in an attempt that is over. False if another is to follow, unless the request has failed.
 */
static bool conclude(s3_store *self, s3_line *line, store_request *request) {
    const fetch *transfer = &line->transfer;
    line->now.send_at = 1;
    if (transfer->code || transfer->status / 100 != 2 ||
        (is_listing(&line->now, request) && !ortet__s3_is_list(buffer_span(&transfer->body))))
        return take_failure(self, line, request);
    line->now.attempts = 0;
    return take_answer(self, line, request);
}

static void abandon(store_backend *backend, store_request *request) {
    give_line((s3_store *)backend, request->progress);
    request->progress = NULL;
}

static void await(wait_set *out, const store_request *request) {
    const s3_line *line = request->progress;
    if (line->now.send_at)
        wait_until(out, line->now.send_at);
    else
        ortet__multi_await(out, &line->transfer.multi);
}

static bool advance(store_backend *backend, store_request *request) {
    s3_store *self = (s3_store *)backend;
    s3_line *line = request->progress;
    if (!line) {
        request->progress = line = take_line(self, &request->failure);
        if (!line)
            return true;
        begin(self, &line->now, request);
    }
    if (line->now.send_at) {
        if (clock_now() < line->now.send_at)
            return false;
        line->now.send_at = 0;
        prepare(self, line, request);
    }
    bool is_over = request->failure.status ||
                   (ortet__fetch_advance(&line->transfer) && conclude(self, line, request));
    if (!is_over && !request->failure.status)
        return false;
    abandon(backend, request);
    return true;
}

static void destroy(store_backend *backend) {
    s3_store *self = (s3_store *)backend;
    for (size_t i = 0; i < self->idle_count; i++)
        free_line(self->idle[i]);
    ortet__s3_settings_free(&self->settings);
    ortet__s3_metadata_free(&self->metadata);
    ortet__s3_place_free(&self->place);
    ortet__lock_destroy(&self->guard);
    free(self);
}

static ortet_status configure(s3_store *self, const ortet_s3_options *given, ortet_error *err) {
    s3_settings *settings = &self->settings;
    ortet_status status = ortet__s3_settings(settings, given, err);
    if (!status)
        status = ortet__s3_place(&self->place, given->url, buffer_span(&settings->endpoint),
                                 buffer_span(&settings->region), err);
    if (!status && settings->metadata_url.length)
        status = ortet__s3_metadata(&self->metadata, buffer_span(&settings->metadata_url), err);
    if (status)
        return status;
    if (given->endpoint && !self->place.endpoint.length)
        return FAIL(err, ORTET_INVALID, "an endpoint is for a URL that starts with s3://");
    self->backend.endpoint = self->place.endpoint.data;
    ortet_span shown = ortet__s3_region_of(buffer_span(&self->place.origin));
    bool is_shown = !given->region && ortet__s3_is_region(shown);
    self->region = region_named(is_shown ? shown : buffer_span(&settings->region));
    if ((status = ortet__libcurl_load(err)))
        return status;
    const curl_version_info_data *version = ortet__curl.version_info(CURLVERSION_FIRST);
    if ((settings->keys.access.length || self->metadata.url.length) &&
        version->version_num < OLDEST_LIBCURL)
        return FAIL(err, ORTET_SYSTEM, "signing for S3 needs libcurl 7.87 or later, not %s",
                    version->version);
    return ORTET_OK;
}

ortet_status ortet_store_new_s3(ortet_store **out, const ortet_s3_options *options,
                                ortet_error *err) {
    *out = NULL;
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
    *self = (s3_store){
        .backend = {.advance = advance, .await = await, .abandon = abandon, .destroy = destroy},
        .timeout = given.timeout > 0 ? given.timeout : DEFAULT_TIMEOUT,
        .attempts = given.attempts ? given.attempts : DEFAULT_ATTEMPTS,
        .page_size = given.page_size ? given.page_size : DEFAULT_PAGE_SIZE};
    ortet__lock_init(&self->guard);
    status = configure(self, &given, err);
    if (!status)
        return ortet__store_wrap(out, &self->backend, err);
    destroy(&self->backend);
    return status;
}
