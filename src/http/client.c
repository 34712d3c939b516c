/* Transfers. libcurl gets one hop at a time, with its URL in normal form and its addresses already
 * chosen: it follows no redirect, looks up no name and reads no setting of the machine. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/word_list.h"
#include "http/libcurl.h"
#include "http/lookup.h"
#include "http/private.h"

enum { MAX_ACTIVE = 32, MAX_BUFFERED = 256 << 20, KEPT_LOOKUPS = 16, MAX_SHOWN_URL = 200 };

#define LOOKUP_LIFE (60 * SECOND)

typedef enum transfer_stage {
    STARTING, /* a hop: the transfer may wait for its turn, and then for a lookup */
    FETCHING,
    SETTLING,
    FINISHED
} transfer_stage;

struct http_transfer {
    http_client *client;
    transfer_stage stage;
    TAILQ_ENTRY(http_transfer) link;
    http_request request;
    http_response response;
    denial failure;
    bool redirect_failed; /* so the failure is not about the request as it stands */

    /* Of the hop under way. */
    name_lookup *lookup;
    easy easy;
    char error[CURL_ERROR_SIZE];
};

struct http_client {
    multi multi;
    /* Those that have not finished, oldest first. It is the turn of the first MAX_ACTIVE. */
    TAILQ_HEAD(, http_transfer) transfers;
    size_t count;
    size_t buffered; /* in the responses of all transfers, until they are freed */
    bool moved;
    name_lookup *lookups[KEPT_LOOKUPS];
    size_t lookup_count; /* ever started */
};

/* ---- Ending. */

/* A body that is only checked counts at its full size too, since that took the same work. */
static size_t held_bytes(const http_response *response) {
    return response->head_bytes + max_u64(response->received, response->unpacked);
}

static void drop_response(http_transfer *self) {
    self->client->buffered -= held_bytes(&self->response);
    ortet__http_response_free(&self->response);
}

static void end_hop(http_transfer *self) {
    ortet__easy_close(&self->easy);
    ortet__lookup_release(self->lookup);
    self->lookup = NULL;
    self->error[0] = 0;
    self->client->moved = true;
}

static void finish(http_transfer *self) {
    if (self->stage == FINISHED)
        return;
    end_hop(self);
    TAILQ_REMOVE(&self->client->transfers, self, link);
    self->client->count--;
    self->stage = FINISHED;
    if (self->failure.type)
        drop_response(self);
}

/* libcurl's messages can quote a server or a certificate, in any encoding. */
static bool fail_in_libcurl(http_transfer *self, CURLcode code) {
    if (code == CURLE_OUT_OF_MEMORY && self->stage != FETCHING)
        return refuse_for_memory(&self->failure);
    /* Older versions have one code for both. */
    if (code == CURLE_OUT_OF_MEMORY || code == CURLE_TOO_LARGE)
        return REJECT(&self->failure, HTTP_FAILED,
                      "a header of the response is too large, or libcurl has no memory");
    /* A quotation that was cut short could end in the start of a secret, which masking misses. */
    size_t length = strlen(self->error);
    if (!length || length >= CURL_ERROR_SIZE - 2 || self->response.head_bytes)
        return REJECT(&self->failure, HTTP_FAILED, "%s", ortet__curl.easy_strerror(code));
    for (size_t i = 0; i < length; i++)
        if (ascii_is_control(self->error[i]) || (uint8_t)self->error[i] >= 0x80)
            self->error[i] = '?';
    return REJECT(&self->failure, HTTP_FAILED, "%s", self->error);
}

/* ---- libcurl's callbacks. */

static size_t shared_room(const http_client *client) {
    return MAX_BUFFERED - min_u64(client->buffered, MAX_BUFFERED);
}

static bool fail_for_room(http_transfer *self) {
    return REJECT(&self->failure, HTTP_FAILED,
                  "the responses under way exceed %d MiB together; fetch fewer at once",
                  MAX_BUFFERED >> 20);
}

static bool fail_for_size(http_transfer *self) {
    size_text size = ortet__size_text(self->request.limits.response_bytes);
    return REJECT(&self->failure, HTTP_DENIED,
                  "the response is larger than the %s that http.max_response_bytes allows",
                  size.text);
}

static bool take_line(http_transfer *self, ortet_span line) {
    if (line.length > shared_room(self->client))
        return fail_for_room(self);
    self->client->buffered += line.length;
    return ortet__http_response_line(&self->failure, &self->response, &self->request, line);
}

static size_t on_header(char *data, size_t size, size_t count, void *user) {
    http_transfer *self = user;
    ortet_span line = {data, size * count};
    return !self->failure.type && take_line(self, line) ? line.length : 0;
}

/* The limits also stop a small body that unpacks to a huge one. A redirect's body is kept too,
 * since the room that is left is what bounds one call to libcurl. */
static bool take_body(http_transfer *self, ortet_span data) {
    http_response *response = &self->response;
    size_t limit = self->request.limits.response_bytes;
    size_t own = limit - response->unpacked, shared = shared_room(self->client);
    if (response->received + data.length > limit)
        return fail_for_size(self);
    if (data.length > shared)
        return fail_for_room(self);
    size_t before = held_bytes(response);
    bool good = ortet__http_response_body(&self->failure, response, &self->request, data,
                                          min_u64(own, shared));
    self->client->buffered += held_bytes(response) - before;
    if (good || self->failure.type)
        return good;
    return own <= shared ? fail_for_size(self) : fail_for_room(self);
}

static size_t on_body(char *data, size_t size, size_t count, void *user) {
    http_transfer *self = user;
    ortet_span piece = {data, size * count};
    return !self->failure.type && take_body(self, piece) ? piece.length : 0;
}

/* The host has named a registry itself, so that may be on its own network. */
static bool may_dial(const http_request *request, ip_address address) {
    return ortet__url_may_dial(&request->url, address) ||
           (request->pass.may_be_private && request->url.kind == HOST_NAME);
}

/* The last word on where a connection goes, whatever libcurl made of the URL. */
static curl_socket_t on_socket(void *user, curlsocktype purpose, struct curl_sockaddr *target) {
    const http_transfer *self = user;
    ip_address address;
    if (purpose != CURLSOCKTYPE_IPCXN ||
        !ortet__address_of_socket(&address, &target->addr, target->addrlen) ||
        !may_dial(&self->request, address))
        return CURL_SOCKET_BAD;
#ifdef SOCK_CLOEXEC
    return socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
#else
    int fd = socket(target->family, target->socktype, target->protocol);
    if (fd >= 0)
        (void)fcntl(fd, F_SETFD, FD_CLOEXEC);
    return fd;
#endif
}

/* ---- Starting a hop. */

/* Transfers share a recent lookup, finished or not, unless it failed. */
static bool find_lookup(http_transfer *self) {
    http_client *client = self->client;
    for (size_t i = 0; i < KEPT_LOOKUPS && !self->lookup; i++) {
        name_lookup *each = client->lookups[i];
        if (each && strcmp(each->host, self->request.url.host) == 0 &&
            clock_now() - each->started < LOOKUP_LIFE && !(each->done && each->failure))
            self->lookup = each;
    }
    if (!self->lookup) {
        int failure = ortet__lookup_start(&self->lookup, &self->request.url);
        if (failure == ENOMEM)
            return refuse_for_memory(&self->failure);
        if (failure)
            return REJECT(&self->failure, HTTP_FAILED,
                          "the host has too many name lookups under way");
        name_lookup **slot = &client->lookups[client->lookup_count++ % KEPT_LOOKUPS];
        ortet__lookup_release(*slot);
        *slot = self->lookup;
    }
    ref_take(&self->lookup->references);
    return true;
}

/* Tells libcurl the addresses of the URL's name that may be dialled. */
static bool choose_addresses(http_transfer *self) {
    static const ip_address loopback[] = {{false, {127, 0, 0, 1}}, {true, {[15] = 1}}};
    http_request *request = &self->request;
    const http_url *url = &request->url;
    const name_lookup *lookup = self->lookup;
    request->is_private = url->kind != HOST_ADDRESS || ortet__url_is_private(url);
    if (url->kind == HOST_ADDRESS)
        return true;
    if (lookup && lookup->failure)
        return REJECT(&self->failure, HTTP_FAILED, "cannot resolve %s: %s", url->host,
                      gai_strerror(lookup->failure));
    const ip_address *found = lookup ? lookup->addresses : loopback;
    size_t count = lookup ? lookup->count : COUNT_OF(loopback), usable = 0;
    buffer entry = {0};
    ortet__buffer_format(&entry, "%s:%u", url->host, (unsigned)url->port);
    for (size_t i = 0; i < count; i++) {
        if (may_dial(request, found[i])) {
            request->is_private &= !ortet__address_is_public(found[i]);
            address_text address = ortet__address_text(found[i]);
            ortet__buffer_format(&entry, "%c%s", usable++ ? ',' : ':', address.text);
        }
    }
    ortet__easy_resolve(&self->easy, buffer_span(&entry).data);
    if (FREE_BUFFERS(&entry))
        return refuse_for_memory(&self->failure);
    /* The address is left out, since it would map the host's network for the guest. */
    return usable || REJECT(&self->failure, HTTP_DENIED,
                            "%s has no public address, and a private one is reached only where "
                            "http.allow and the URL name the address itself",
                            url->host);
}

static bool list_headers(http_transfer *self) {
    buffer lines = {0};
    ortet__http_request_lines(&lines, &self->request);
    EACH_WORD (line, &lines)
        ortet__easy_header(&self->easy, line);
    return !FREE_BUFFERS(&lines) || refuse_for_memory(&self->failure);
}

static void configure(http_transfer *self) {
    const http_request *request = &self->request;
    easy *hop = &self->easy;
    EASY_SET(hop, ERRORBUFFER, self->error);
    EASY_SET(hop, PATH_AS_IS, 1L);
    EASY_SET(hop, PROTOCOLS, (long)(request->url.secure ? CURLPROTO_HTTPS : CURLPROTO_HTTP));
    EASY_SET(hop, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    EASY_SET(hop, FOLLOWLOCATION, 0L);
    EASY_SET(hop, NETRC, (long)CURL_NETRC_IGNORED);
    EASY_SET(hop, OPENSOCKETFUNCTION, on_socket);
    EASY_SET(hop, OPENSOCKETDATA, self);
    const char *ca_file = ortet__http_ca_file(request_credentials(request));
    if (ca_file && request->url.secure)
        ortet__easy_trust(hop, ca_file);

    if (request_is(request, "HEAD")) {
        EASY_SET(hop, NOBODY, 1L);
    } else if (ortet__http_request_has_body(request)) {
        EASY_SET(hop, POSTFIELDSIZE_LARGE, (curl_off_t)request->body.length);
        EASY_SET(hop, POSTFIELDS, request->body.data);
        ortet__easy_header(hop, "Content-Type:"); /* None but the guest's, and not a form's. */
    }
    EASY_SET(hop, CUSTOMREQUEST, request->method.text);
    /* When a kept connection dies before the answer, libcurl sends the request again, though the
     * server may have acted on it. It never does so after a new connection. */
    EASY_SET(hop, FRESH_CONNECT, (long)!ortet__http_request_is_safe(request));
    EASY_SET(hop, HEADERFUNCTION, on_header);
    EASY_SET(hop, HEADERDATA, self);
    EASY_SET(hop, WRITEFUNCTION, on_body);
    EASY_SET(hop, WRITEDATA, self);
}

/* Hands the hop to libcurl once its addresses are known. False if the transfer has failed. */
static bool try_to_fetch(http_transfer *self) {
    if (self->request.url.kind == HOST_NAME && !self->lookup && !find_lookup(self))
        return false;
    if (self->lookup && !self->lookup->done)
        return true;
    ortet__easy_prepare(&self->easy, &self->client->multi, self->request.url.text.data);
    if (!choose_addresses(self) || !list_headers(self))
        return false;
    configure(self);
    if (ortet__easy_start(&self->easy))
        return fail_in_libcurl(self, self->easy.code);
    self->stage = FETCHING;
    self->client->moved = true;
    return true;
}

/* ---- Ending a hop. */

/* False if the transfer has failed. */
static bool conclude_hop(http_transfer *self, CURLcode code) {
    if (self->failure.type)
        return false;
    if (code)
        return fail_in_libcurl(self, code);
    if (!self->response.head_done)
        return REJECT(&self->failure, HTTP_FAILED, "the response ended within its headers");
    end_hop(self);
    const char *location = ortet__http_response_location(&self->response);
    if (location && !ortet__registry_note_redirect(&self->request, ortet_text(location)))
        return refuse_for_memory(&self->failure);
    if (!location || !self->request.follows) {
        self->stage = SETTLING;
        return true;
    }
    self->redirect_failed = !ortet__http_request_redirect(
        &self->failure, &self->request, self->response.status, ortet_text(location));
    drop_response(self);
    self->stage = STARTING;
    return !self->redirect_failed;
}

/* Does a part of what follows the last hop. True once that is all done. */
static bool settle(http_transfer *self) {
    const http_response *response = &self->response;
    self->client->moved = true;
    if (!ortet__http_response_settle(&self->failure, &self->response, &self->request))
        return false;
    ortet_span type = ortet_text(ortet__http_response_header(response, "content-type"));
    if (!self->failure.type && response->status == 200 &&
        !ortet__registry_note_page(&self->request, type, buffer_span(&response->body)))
        (void)refuse_for_memory(&self->failure);
    return true;
}

/* ---- The client. */

/* Moves on those whose turn it is, and that libcurl does not have. */
static void take_turns(http_client *client) {
    http_transfer *next = TAILQ_FIRST(&client->transfers);
    for (size_t i = 0; next && i < MAX_ACTIVE; i++) {
        http_transfer *each = next;
        next = TAILQ_NEXT(each, link);
        if ((each->stage == STARTING && !try_to_fetch(each)) ||
            (each->stage == SETTLING && settle(each)))
            finish(each);
    }
}

static void conclude_hops(http_client *client) {
    for (const CURLMsg *news;
         (news = ortet__curl.multi_info_read(client->multi.handle, &(int){0}));) {
        http_transfer *each = TAILQ_FIRST(&client->transfers);
        while (each && each->easy.handle != news->easy_handle)
            each = TAILQ_NEXT(each, link);
        if (each && news->msg == CURLMSG_DONE && !conclude_hop(each, news->data.result))
            finish(each);
    }
}

bool ortet__http_advance(http_client *client) {
    if (!client || !client->count)
        return false;
    client->moved = false;
    take_turns(client);
    /* So a new connection takes the place of an idle one, which would keep a server that serves
     * one at a time from answering. No transfer waits for this limit. */
    (void)ortet__curl.multi_setopt(client->multi.handle, CURLMOPT_MAX_HOST_CONNECTIONS,
                                   (long)min_u64(client->count, MAX_ACTIVE));
    CURLMcode code = ortet__multi_advance(&client->multi, &client->moved);
    conclude_hops(client);
    take_turns(client);
    for (http_transfer *each; code && (each = TAILQ_FIRST(&client->transfers)); finish(each))
        if (!each->failure.type)
            DENY(&each->failure, HTTP_FAILED, "libcurl: %s", ortet__curl.multi_strerror(code));
    return client->moved;
}

void ortet__http_await(wait_set *out, const http_client *client) {
    const http_transfer *each = TAILQ_FIRST(&client->transfers);
    for (size_t i = 0; each && i < MAX_ACTIVE; i++, each = TAILQ_NEXT(each, link)) {
        if (each->stage == STARTING && each->lookup)
            (void)ortet__wait_for(out, each->lookup->pipe[0], POLLIN);
        else if (each->stage != FETCHING)
            wait_until(out, 0);
    }
    if (client->count)
        ortet__multi_await(out, &client->multi);
}

static bool make_client(denial *why, http_client **out) {
    ortet_error cause;
    http_client *client = calloc(1, sizeof *client);
    ortet_status status = client ? ortet__multi_open(&client->multi, &cause) : ORTET_NOMEM;
    if (status) {
        ortet__http_client_free(client);
        return status == ORTET_NOMEM ? refuse_for_memory(why)
                                     : REJECT(why, HTTP_FAILED, "%s", cause.message);
    }
    TAILQ_INIT(&client->transfers);
    (void)ortet__curl.multi_setopt(client->multi.handle, CURLMOPT_MAXCONNECTS, (long)MAX_ACTIVE);
    *out = client;
    return true;
}

http_transfer *ortet__http_begin(denial *why, http_client **client, const http_access *access,
                                 const ortet_value *request) {
    http_transfer *self = calloc(1, sizeof *self);
    if (!self) {
        (void)refuse_for_memory(why);
        return NULL;
    }
    if (!ortet__http_request_read(why, &self->request, access, request) ||
        (!*client && !make_client(why, client))) {
        url_free(&self->request.url);
        free(self);
        return NULL;
    }
    self->client = *client;
    TAILQ_INSERT_TAIL(&self->client->transfers, self, link);
    self->client->count++;
    return self;
}

/* Names the request, and then what became of it. */
static void explain(denial *why, http_transfer *self) {
    const buffer *url = &self->request.url.text;
    why->type = self->failure.type;
    if (!self->redirect_failed)
        ortet__buffer_format(&why->message, "%s %.*s%s: ", self->request.method.text, MAX_SHOWN_URL,
                             url->data, url->length > MAX_SHOWN_URL ? "..." : "");
    ortet__buffer_absorb(&why->message, &self->failure.message);
    (void)ortet__http_mask(request_credentials(&self->request), NULL, &why->message, 0);
}

bool ortet__http_outcome(buffer *answer, denial *why, http_transfer *transfer) {
    if (transfer->stage != FINISHED)
        return false;
    if (transfer->failure.type)
        explain(why, transfer);
    else
        ortet__http_response_write(answer, &transfer->response, &transfer->request);
    return true;
}

ortet_span ortet__http_index_file(const http_transfer *transfer) {
    const registry *from = transfer->request.pass.from;
    bool is_whole = transfer->stage == FINISHED && transfer->response.status == 200;
    return is_whole && from && from->kind == REGISTRY_PYPI ? buffer_span(&transfer->response.body)
                                                           : ortet_text("");
}

void ortet__http_transfer_free(http_transfer *transfer) {
    if (!transfer)
        return;
    drop_response(transfer);
    finish(transfer);
    url_free(&transfer->request.url);
    ortet__buffer_free(&transfer->failure.message);
    free(transfer);
}

void ortet__http_client_free(http_client *client) {
    if (!client)
        return;
    ortet__multi_close(&client->multi);
    for (size_t i = 0; i < KEPT_LOOKUPS; i++)
        ortet__lookup_release(client->lookups[i]);
    free(client);
}
