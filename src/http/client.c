/* Transfers. libcurl gets one hop at a time, with its URL in normal form and its addresses already
 * chosen: it follows no redirect, looks up no name and reads no setting of the machine. */
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hostfile.h"
#include "base/text.h"
#include "base/word_list.h"
#include "http/libcurl.h"
#include "http/lookup.h"
#include "http/private.h"

enum { MAX_ACTIVE = 32, MAX_BUFFERED = 256 << 20, KEPT_LOOKUPS = 16, MAX_SHOWN_URL = 200 };

#define LOOKUP_LIFE (60 * SECOND)

typedef enum transfer_stage {
    QUEUED,
    LOOKING_UP, /* at the start of each hop, also of one that needs no lookup */
    FETCHING,
    SETTLING,
    FINISHED
} transfer_stage;

typedef struct transfer_list {
    http_transfer *first, *last;
    size_t count;
} transfer_list;

struct http_transfer {
    http_client *client;
    transfer_stage stage;
    http_transfer *previous, *next; /* among the queued or the active */
    http_request request;
    http_response response;
    size_t response_limit;
    denial failure;

    /* Of the hop under way. */
    name_lookup *lookup;
    CURL *easy;
    struct curl_slist *lines, *addresses;
    size_t sent;
    bool is_private; /* none of its addresses is public; this outlasts the hop */
    char error[CURL_ERROR_SIZE];
};

struct http_client {
    const libcurl *curl;
    multi multi;
    transfer_list queued, active;
    size_t buffered; /* in the responses of all transfers, until they are freed */
    bool moved;
    name_lookup *lookups[KEPT_LOOKUPS];
    size_t lookup_count; /* ever started */
};

static void list_add(transfer_list *list, http_transfer *transfer) {
    transfer->previous = list->last;
    transfer->next = NULL;
    *(list->last ? &list->last->next : &list->first) = transfer;
    list->last = transfer;
    list->count++;
}

static void list_remove(transfer_list *list, http_transfer *transfer) {
    *(transfer->previous ? &transfer->previous->next : &list->first) = transfer->next;
    *(transfer->next ? &transfer->next->previous : &list->last) = transfer->previous;
    list->count--;
}

/* An older libcurl lets its TLS library write to a closed socket, which would end the host. */
static held_signals hold_sigpipe(const libcurl *curl) {
    return curl->may_raise_sigpipe ? ortet__hold_write_signals() : (held_signals){0};
}

static void release_sigpipe(const libcurl *curl, const held_signals *held) {
    if (curl->may_raise_sigpipe)
        (void)ortet__release_write_signals(held, EPIPE);
}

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
    const libcurl *curl = self->client->curl;
    if (self->easy) {
        held_signals held = hold_sigpipe(curl);
        (void)curl->multi_remove_handle(self->client->multi.handle, self->easy);
        curl->easy_cleanup(self->easy);
        release_sigpipe(curl, &held);
    }
    curl->slist_free_all(self->lines);
    curl->slist_free_all(self->addresses);
    ortet__lookup_release(self->lookup);
    self->easy = NULL;
    self->lines = self->addresses = NULL;
    self->lookup = NULL;
    self->sent = 0;
    self->error[0] = 0;
}

static void finish(http_transfer *self) {
    http_client *client = self->client;
    if (self->stage == FINISHED)
        return;
    end_hop(self);
    list_remove(self->stage == QUEUED ? &client->queued : &client->active, self);
    self->stage = FINISHED;
    client->moved = true;
    if (self->failure.type)
        drop_response(self);
    (void)ortet__http_mask(request_credentials(&self->request), NULL, &self->failure.message, 0);
}

static void add_denial(denial *to, const denial *from) {
    to->type = from->type;
    ortet__buffer_add(&to->message, from->message.data, from->message.length);
    to->message.failed |= from->message.failed;
}

/* Starts the failure's message by naming the request. */
static denial *blame(http_transfer *self) {
    const buffer *url = &self->request.url.text;
    ortet__buffer_format(&self->failure.message, "%s %.*s%s: ", self->request.method.text,
                         MAX_SHOWN_URL, url->data, url->length > MAX_SHOWN_URL ? "..." : "");
    return &self->failure;
}

#define FAIL_TRANSFER(self, kind, ...) (blame(self), REFUSE(&(self)->failure, kind, __VA_ARGS__))

/* libcurl's messages can quote a server or a certificate, in any encoding. */
static bool fail_in_libcurl(http_transfer *self, CURLcode code) {
    if (code == CURLE_OUT_OF_MEMORY && self->stage != FETCHING)
        return refuse_for_memory(&self->failure);
    /* Older versions have one code for both. */
    if (code == CURLE_OUT_OF_MEMORY || code == CURLE_TOO_LARGE)
        return FAIL_TRANSFER(self, HTTP_FAILED,
                             "a header of the response is too large, or libcurl has no memory");
    /* A quotation that was cut short could end in the start of a secret, which masking misses. */
    size_t length = strlen(self->error);
    if (!length || length >= CURL_ERROR_SIZE - 2 || self->response.head_bytes)
        return FAIL_TRANSFER(self, HTTP_FAILED, "%s", self->client->curl->easy_strerror(code));
    for (size_t i = 0; i < length; i++)
        if (ascii_is_control(self->error[i]) || (uint8_t)self->error[i] >= 0x80)
            self->error[i] = '?';
    return FAIL_TRANSFER(self, HTTP_FAILED, "%s", self->error);
}

/* ---- libcurl's callbacks. */

static size_t shared_room(const http_client *client) {
    return MAX_BUFFERED - min_u64(client->buffered, MAX_BUFFERED);
}

static bool fail_for_room(http_transfer *self) {
    return FAIL_TRANSFER(self, HTTP_FAILED,
                         "the responses under way exceed %d MiB together; fetch fewer at once",
                         MAX_BUFFERED >> 20);
}

static bool fail_for_size(http_transfer *self) {
    size_text size = ortet__size_text(self->response_limit);
    return FAIL_TRANSFER(self, HTTP_DENIED,
                         "the response is larger than the %s that http.max_response_bytes allows",
                         size.text);
}

/* Takes `why`. */
static bool fail_because(http_transfer *self, denial *why) {
    add_denial(blame(self), why);
    ortet__buffer_free(&why->message);
    return false;
}

static size_t on_header(char *data, size_t size, size_t count, void *user) {
    http_transfer *self = user;
    ortet_span line = {data, size * count};
    self->client->moved = true;
    if (self->failure.type || (line.length > shared_room(self->client) && !fail_for_room(self)))
        return 0;
    self->client->buffered += line.length;
    denial why = {0};
    return ortet__http_response_line(&why, &self->response, &self->request, line) ||
                   fail_because(self, &why)
               ? line.length
               : 0;
}

/* The limits also stop a small body that unpacks to a huge one. A redirect's body is kept too,
 * since the room that is left is what bounds one call to libcurl. */
static bool take_body(http_transfer *self, ortet_span data) {
    http_response *response = &self->response;
    size_t own = self->response_limit - response->unpacked, shared = shared_room(self->client);
    if (response->received + data.length > self->response_limit)
        return fail_for_size(self);
    if (data.length > shared)
        return fail_for_room(self);
    denial why = {0};
    size_t before = held_bytes(response);
    bool good =
        ortet__http_response_body(&why, response, &self->request, data, min_u64(own, shared));
    self->client->buffered += held_bytes(response) - before;
    if (why.type)
        return fail_because(self, &why);
    return good || (own <= shared ? fail_for_size(self) : fail_for_room(self));
}

static size_t on_body(char *data, size_t size, size_t count, void *user) {
    http_transfer *self = user;
    self->client->moved = true;
    return !self->failure.type && take_body(self, (ortet_span){data, size * count}) ? size * count
                                                                                    : 0;
}

static size_t on_upload(char *to, size_t size, size_t count, void *user) {
    http_transfer *self = user;
    size_t length = min_u64(size * count, self->request.body.length - self->sent);
    memcpy(to, self->request.body.data + self->sent, length);
    self->sent += length;
    self->client->moved |= length > 0;
    return length;
}

/* libcurl starts a safe request again if a kept connection turns out to be closed. */
static int on_rewind(void *user, curl_off_t offset, int origin) {
    http_transfer *self = user;
    if (offset != 0 || origin != SEEK_SET)
        return CURL_SEEKFUNC_FAIL;
    self->sent = 0;
    return CURL_SEEKFUNC_OK;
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

static bool append(http_transfer *self, struct curl_slist **list, const char *line) {
    struct curl_slist *longer = self->client->curl->slist_append(*list, line);
    if (!longer)
        return refuse_for_memory(&self->failure);
    *list = longer;
    return true;
}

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
            return FAIL_TRANSFER(self, HTTP_FAILED, "the host has too many name lookups under way");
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
    const http_url *url = &self->request.url;
    const name_lookup *lookup = self->lookup;
    self->is_private = url->kind != HOST_ADDRESS || ortet__url_is_private(url);
    if (url->kind == HOST_ADDRESS)
        return true;
    if (lookup && lookup->failure)
        return FAIL_TRANSFER(self, HTTP_FAILED, "cannot resolve %s: %s", url->host,
                             gai_strerror(lookup->failure));
    const ip_address *found = lookup ? lookup->addresses : loopback;
    size_t count = lookup ? lookup->count : COUNT_OF(loopback), usable = 0;
    buffer entry = {0};
    ortet__buffer_format(&entry, "%s:%u", url->host, (unsigned)url->port);
    for (size_t i = 0; i < count; i++) {
        if (may_dial(&self->request, found[i])) {
            self->is_private &= !ortet__address_is_public(found[i]);
            address_text address = ortet__address_text(found[i]);
            ortet__buffer_format(&entry, "%c%s", usable++ ? ',' : ':', address.text);
        }
    }
    bool good;
    if (entry.failed)
        good = refuse_for_memory(&self->failure);
    else if (usable)
        good = append(self, &self->addresses, entry.data);
    else /* The address is left out, since it would map the host's network for the guest. */
        good = FAIL_TRANSFER(self, HTTP_DENIED,
                             "%s has no public address, and a private one is reached only where "
                             "http.allow and the URL name the address itself",
                             url->host);
    ortet__buffer_free(&entry);
    return good;
}

static bool list_headers(http_transfer *self) {
    buffer lines = {0};
    ortet__http_request_lines(&lines, &self->request);
    bool good = !lines.failed || refuse_for_memory(&self->failure);
    EACH_WORD (line, &lines)
        good = good && append(self, &self->lines, line);
    ortet__buffer_free(&lines);
    return good;
}

static CURLcode configure(http_transfer *self) {
    const http_request *request = &self->request;
    const libcurl *curl = self->client->curl;
    CURLcode code = CURLE_OK;
#define SET(option, value) \
    (code = code ? code : curl->easy_setopt(self->easy, CURLOPT_##option, value))
    SET(ERRORBUFFER, self->error);
    SET(URL, request->url.text.data);
    SET(PATH_AS_IS, 1L);
    SET(PROTOCOLS, (long)(request->url.secure ? CURLPROTO_HTTPS : CURLPROTO_HTTP));
    SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(FOLLOWLOCATION, 0L);
    SET(PROXY, "");
    SET(NETRC, (long)CURL_NETRC_IGNORED);
    SET(NOSIGNAL, 1L);
    SET(RESOLVE, self->addresses);
    SET(OPENSOCKETFUNCTION, on_socket);
    SET(OPENSOCKETDATA, self);
    const char *ca_file = ortet__http_ca_file(request_credentials(request));
    if (ca_file && request->url.secure) {
        SET(CAINFO, ca_file);
        if (!code && SET(CAPATH, (const char *)NULL) == CURLE_NOT_BUILT_IN)
            code = CURLE_OK; /* This TLS library has no folder of certificates to turn off. */
    }

    if (request_is(request, "HEAD")) {
        SET(NOBODY, 1L);
    } else if (ortet__http_request_has_body(request)) {
        SET(UPLOAD, 1L);
        SET(INFILESIZE_LARGE, (curl_off_t)request->body.length);
    }
    SET(CUSTOMREQUEST, request->method.text);
    SET(USERAGENT, "ortet/" ORTET_VERSION);
    /* When a kept connection dies before the answer, libcurl sends the request again, though the
     * server may have acted on it. It never does so after a new connection. */
    SET(FRESH_CONNECT, (long)!ortet__http_request_is_safe(request));
    SET(HTTPHEADER, self->lines);
    SET(READFUNCTION, on_upload);
    SET(READDATA, self);
    SET(SEEKFUNCTION, on_rewind);
    SET(SEEKDATA, self);
    SET(HEADERFUNCTION, on_header);
    SET(HEADERDATA, self);
    SET(WRITEFUNCTION, on_body);
    SET(WRITEDATA, self);
#undef SET
    return code;
}

/* Hands the hop to libcurl once its addresses are known. False if the transfer has failed. */
static bool try_to_fetch(http_transfer *self) {
    http_client *client = self->client;
    if (self->request.url.kind == HOST_NAME && !self->lookup && !find_lookup(self))
        return false;
    if (self->lookup && !self->lookup->done)
        return true;
    if (!choose_addresses(self) || !list_headers(self))
        return false;
    if (!(self->easy = client->curl->easy_init()))
        return refuse_for_memory(&self->failure);
    CURLcode code = configure(self);
    if (code)
        return fail_in_libcurl(self, code);
    if (client->curl->multi_add_handle(client->multi.handle, self->easy))
        return refuse_for_memory(&self->failure);
    self->stage = FETCHING;
    client->moved = true;
    return true;
}

static registry_answer answer_of(const http_transfer *self) {
    const http_request *request = &self->request;
    return (registry_answer){request->access->links, request->pass, &request->url,
                             self->is_private};
}

/* False if the transfer has failed. */
static bool conclude_hop(http_transfer *self, CURLcode code) {
    if (self->failure.type)
        return false;
    if (code)
        return fail_in_libcurl(self, code);
    if (!self->response.head_done)
        return FAIL_TRANSFER(self, HTTP_FAILED, "the response ended within its headers");
    end_hop(self);
    self->client->moved = true;
    const char *location = ortet__http_response_location(&self->response);
    registry_answer answer = answer_of(self);
    if (location && answer.pass.from &&
        !ortet__registry_note_redirect(&answer, ortet_text(location)))
        return refuse_for_memory(&self->failure);
    if (!location || !self->request.follows) {
        self->stage = SETTLING;
        return true;
    }
    if (!ortet__http_request_redirect(&self->failure, &self->request, self->response.status,
                                      ortet_text(location)))
        return false;
    drop_response(self);
    self->stage = LOOKING_UP;
    return true;
}

/* ---- The client. */

static void start_hops(http_client *client) {
    while (client->queued.first && client->active.count < MAX_ACTIVE) {
        http_transfer *oldest = client->queued.first;
        list_remove(&client->queued, oldest);
        list_add(&client->active, oldest);
        oldest->stage = LOOKING_UP;
    }
    for (http_transfer *each = client->active.first, *next; each; each = next) {
        next = each->next;
        if (each->stage == LOOKING_UP && !try_to_fetch(each))
            finish(each);
    }
}

static void conclude_hops(http_client *client) {
    int left;
    for (const CURLMsg *news;
         (news = client->curl->multi_info_read(client->multi.handle, &left));) {
        http_transfer *each = client->active.first;
        while (each && each->easy != news->easy_handle)
            each = each->next;
        if (each && news->msg == CURLMSG_DONE && !conclude_hop(each, news->data.result))
            finish(each);
    }
}

static bool note_links(const http_transfer *self) {
    registry_answer answer = answer_of(self);
    const char *type = ortet__http_response_header(&self->response, "content-type");
    return !answer.pass.from || self->response.status != 200 ||
           ortet__registry_note_page(&answer, ortet_text(type), buffer_span(&self->response.body));
}

static void settle_responses(http_client *client) {
    for (http_transfer *each = client->active.first, *next; each; each = next) {
        next = each->next;
        if (each->stage != SETTLING)
            continue;
        client->moved = true;
        denial why = {0};
        if (!ortet__http_response_settle(&why, &each->response, &each->request))
            continue;
        if (why.type)
            (void)fail_because(each, &why);
        else if (!note_links(each))
            (void)refuse_for_memory(&each->failure);
        finish(each);
    }
}

bool ortet__http_advance(http_client *client) {
    if (!client || (!client->active.count && !client->queued.count))
        return false;
    client->moved = false;
    start_hops(client);
    /* So a new connection takes the place of an idle one, which would keep a server that serves
     * one at a time from answering. No transfer waits for this limit. */
    (void)client->curl->multi_setopt(client->multi.handle, CURLMOPT_MAX_HOST_CONNECTIONS,
                                     (long)client->active.count);
    held_signals held = hold_sigpipe(client->curl);
    CURLMcode code = ortet__multi_advance(&client->multi);
    release_sigpipe(client->curl, &held);
    conclude_hops(client);
    settle_responses(client);
    while (code && client->active.first) {
        http_transfer *each = client->active.first;
        if (!each->failure.type)
            DENY(&each->failure, HTTP_FAILED, "libcurl: %s", client->curl->multi_strerror(code));
        finish(each);
    }
    return client->moved;
}

void ortet__http_await(wait_set *out, const http_client *client) {
    if (client->queued.count && client->active.count < MAX_ACTIVE)
        wait_until(out, 0);
    for (const http_transfer *each = client->active.first; each; each = each->next) {
        if (each->stage == LOOKING_UP && each->lookup)
            (void)ortet__wait_for(out, each->lookup->pipe[0], POLLIN);
        else if (each->stage != FETCHING)
            wait_until(out, 0);
    }
    if (client->active.count)
        ortet__multi_await(out, &client->multi);
}

static bool make_client(denial *why, http_client **out) {
    const libcurl *curl = ortet__libcurl(why);
    if (!curl)
        return false;
    http_client *client = calloc(1, sizeof *client);
    if (!client || !ortet__multi_open(&client->multi, curl)) {
        free(client);
        return refuse_for_memory(why);
    }
    client->curl = curl;
    (void)curl->multi_setopt(client->multi.handle, CURLMOPT_MAXCONNECTS, (long)MAX_ACTIVE);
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
    self->response_limit = ortet__http_limits(access).response_bytes;
    list_add(&self->client->queued, self);
    return self;
}

bool ortet__http_outcome(buffer *answer, denial *why, http_transfer *transfer) {
    if (transfer->stage != FINISHED)
        return false;
    if (transfer->failure.type)
        add_denial(why, &transfer->failure);
    else
        ortet__http_response_write(answer, &transfer->response, &transfer->request);
    return true;
}

ortet_span ortet__http_index_file(const http_transfer *transfer) {
    bool is_whole = transfer->stage == FINISHED && transfer->response.status == 200;
    return is_whole && ortet__registry_is_python(transfer->request.pass.from)
               ? buffer_span(&transfer->response.body)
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
    held_signals held = hold_sigpipe(client->curl);
    (void)client->curl->multi_cleanup(client->multi.handle);
    release_sigpipe(client->curl, &held);
    for (size_t i = 0; i < KEPT_LOOKUPS; i++)
        ortet__lookup_release(client->lookups[i]);
    free(client);
}
