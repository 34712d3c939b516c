/* The part of libcurl that git uses, over the HTTP gate. Proxies, certificates and timeouts are
 * the host's business, so those options have no effect. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <stdarg.h>
#include <strings.h>

#include "loopback.h"
#include "request.h"

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the header is curl's */
#pragma clang diagnostic ignored "-Wc23-extensions"

enum { URL, METHOD, AGENT, RANGE, USER, PASSWORD, FINAL_URL, CONTENT_TYPE, TEXT_COUNT };

typedef struct transfer {
    char *texts[TEXT_COUNT]; /* owned */
    const struct curl_slist *headers;
    enum { GET, HEAD, POST, PUT } kind;
    const char *fields;
    uint32_t fields_size;
    curl_read_callback read;
    curl_write_callback write;
    void *read_from, *write_to;
    char *error;
    bool follows, fails;
    long status;
    struct transfer *next; /* in the queue */
} transfer;

/* git has one multi handle. A transfer is made when git asks for its result. */
static transfer *queue;

static void set_text(transfer *self, int which, const char *text) {
    free(self->texts[which]);
    self->texts[which] = text ? strdup(text) ?: (abort(), NULL) : NULL;
}

CURL *curl_easy_init(void) {
    return calloc(1, sizeof(transfer));
}

CURL *curl_easy_duphandle(CURL *handle) {
    transfer *model = handle, *copy = malloc(sizeof *copy);
    if (!copy)
        return NULL;
    *copy = *model;
    memset(copy->texts, 0, sizeof copy->texts);
    for (int i = 0; i < TEXT_COUNT; i++)
        set_text(copy, i, model->texts[i]);
    return copy;
}

void curl_easy_cleanup(CURL *handle) {
    for (int i = 0; handle && i < TEXT_COUNT; i++)
        set_text(handle, i, NULL);
    free(handle);
}

static void set_number(transfer *self, CURLoption option, long value) {
    if (option == CURLOPT_FOLLOWLOCATION)
        self->follows = value;
    else if (option == CURLOPT_FAILONERROR)
        self->fails = value;
    else if (option == CURLOPT_POSTFIELDSIZE)
        self->fields_size = value;
    else if (value && (option == CURLOPT_HTTPGET || option == CURLOPT_NOBODY))
        self->kind = option == CURLOPT_HTTPGET ? GET : HEAD;
    else if (value && (option == CURLOPT_POST || option == CURLOPT_UPLOAD))
        self->kind = option == CURLOPT_POST ? POST : PUT;
}

static void set_pointer(transfer *self, CURLoption option, void *value) {
    static const CURLoption texts[] = {
        [URL] = CURLOPT_URL,     [METHOD] = CURLOPT_CUSTOMREQUEST, [AGENT] = CURLOPT_USERAGENT,
        [RANGE] = CURLOPT_RANGE, [USER] = CURLOPT_USERNAME,        [PASSWORD] = CURLOPT_PASSWORD};
    for (int i = 0; i <= PASSWORD; i++)
        if (texts[i] == option)
            set_text(self, i, value);
    if (option == CURLOPT_HTTPHEADER)
        self->headers = value;
    else if (option == CURLOPT_POSTFIELDS)
        self->fields = value;
    else if (option == CURLOPT_READFUNCTION)
        self->read = (curl_read_callback)value;
    else if (option == CURLOPT_WRITEFUNCTION)
        self->write = (curl_write_callback)value;
    else if (option == CURLOPT_READDATA)
        self->read_from = value;
    else if (option == CURLOPT_WRITEDATA)
        self->write_to = value;
    else if (option == CURLOPT_ERRORBUFFER)
        self->error = value;
}

CURLcode(curl_easy_setopt)(CURL *handle, CURLoption option, ...) {
    transfer *self = handle;
    va_list rest;
    va_start(rest, option);
    if (option == CURLOPT_POSTFIELDSIZE_LARGE)
        self->fields_size = va_arg(rest, curl_off_t);
    else if (option < CURLOPTTYPE_OBJECTPOINT)
        set_number(self, option, va_arg(rest, long));
    else if (option < CURLOPTTYPE_OFF_T)
        set_pointer(self, option, va_arg(rest, void *));
    va_end(rest);
    return CURLE_OK;
}

CURLcode(curl_easy_getinfo)(CURL *handle, CURLINFO info, ...) {
    const transfer *self = handle;
    va_list rest;
    va_start(rest, info);
    void *out = va_arg(rest, void *);
    va_end(rest);
    if (info == CURLINFO_CONTENT_TYPE || info == CURLINFO_EFFECTIVE_URL)
        *(char **)out = self->texts[info == CURLINFO_CONTENT_TYPE ? CONTENT_TYPE : FINAL_URL];
    else if (info == CURLINFO_RESPONSE_CODE)
        *(long *)out = self->status;
    else if ((info & CURLINFO_TYPEMASK) == CURLINFO_LONG)
        *(long *)out = info == CURLINFO_HTTPAUTH_AVAIL ? CURLAUTH_BASIC : 0;
    else
        return CURLE_UNKNOWN_OPTION;
    return CURLE_OK;
}

static void add_header(request *out, const char *start, const char *value) {
    wire_writer line = {0};
    text_add(&line, start);
    text_add(&line, value ?: "");
    if (value)
        request_add_header(out, text_end(&line));
    free(line.data);
}

/* git leaves the account in the URL too, where the gate refuses one. */
static char *without_account(const char *url) {
    const char *host = strstr(url, "://") ? strstr(url, "://") + 3 : url;
    const char *mark = memrchr(host, '@', strcspn(host, "/?#"));
    char *text = NULL;
    if (asprintf(&text, "%.*s%s", (int)(host - url), url, mark ? mark + 1 : host) < 0)
        abort();
    return text;
}

static void put_request(wire_writer *out, const transfer *self) {
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT"};
    wire_writer body = {0}, account = {0}, encoded = {0};
    static char block[1 << 16];
    if (self->kind == POST && self->fields)
        wire_append(&body, self->fields, self->fields_size);
    else if (self->kind >= POST && self->read)
        for (size_t length = 0; (length = self->read(block, 1, sizeof block, self->read_from));)
            wire_append(&body, block, length);
    char *url = without_account(self->texts[URL] ?: "");
    request made = {self->texts[METHOD] ?: methods[self->kind], url, &body,
                    .follows = self->follows, .decodes = true};
    add_header(&made, "User-Agent: ", self->texts[AGENT]);
    add_header(&made, "Range: bytes=", self->texts[RANGE]);
    if (self->texts[USER]) {
        text_add(&account, self->texts[USER]);
        text_add(&account, ":");
        text_add(&account, self->texts[PASSWORD] ?: "");
        base64_write(&encoded, account.data, account.length);
        add_header(&made, "Authorization: Basic ", text_end(&encoded));
    }
    /* The body goes whole. */
    for (const struct curl_slist *each = self->headers; each; each = each->next)
        if (strncasecmp(each->data, "Transfer-Encoding:", 18) != 0 &&
            strncasecmp(each->data, "Expect:", 7) != 0)
            request_add_header(&made, each->data);
    request_finish(out, &made);
    free(url);
    free(body.data);
    free(account.data);
    free(encoded.data);
}

static CURLcode deliver(transfer *self, const uint8_t *response) {
    self->status = status_of(response);
    set_text(self, FINAL_URL, text_field(response, "url"));
    set_text(self, CONTENT_TYPE, walk_headers(response, NULL, NULL, "Content-Type"));
    if (self->fails && self->status >= 400) {
        if (self->error)
            (void)snprintf(self->error, CURL_ERROR_SIZE, "The requested URL returned error: %ld",
                           self->status);
        return CURLE_HTTP_RETURNED_ERROR;
    }
    wire_item body = body_of(response);
    char *data = (char *)body.as.data;
    size_t taken = !body.count   ? 0
                   : self->write ? self->write(data, 1, body.count, self->write_to)
                                 : fwrite(data, 1, body.count, self->write_to ?: stdout);
    return taken == body.count ? CURLE_OK : CURLE_WRITE_ERROR;
}

static CURLcode perform(transfer *self) {
    wire_writer message = {0};
    put_request(&message, self);
    answer reply = http_call(&message, -1);
    free(message.data);
    self->status = 0;
    if (!reply.value && self->error)
        (void)snprintf(self->error, CURL_ERROR_SIZE, "%s: %s", reply.type, reply.message);
    CURLcode result = reply.value ? deliver(self, reply.value) : CURLE_COULDNT_CONNECT;
    free(reply.storage);
    return result;
}

CURLMcode curl_multi_add_handle(CURLM *, CURL *handle) {
    transfer **end = &queue;
    while (*end)
        end = &(*end)->next;
    *end = handle;
    (*end)->next = NULL;
    return CURLM_OK;
}

CURLMcode curl_multi_remove_handle(CURLM *, CURL *handle) {
    transfer **at = &queue;
    while (*at && *at != handle)
        at = &(*at)->next;
    if (*at)
        *at = (*at)->next;
    return CURLM_OK;
}

CURLMsg *curl_multi_info_read(CURLM *, int *left) {
    static CURLMsg done;
    transfer *first = queue;
    *left = 0;
    if (!first)
        return NULL;
    queue = first->next;
    done = (CURLMsg){CURLMSG_DONE, first, {.result = perform(first)}};
    return &done;
}

CURLMcode curl_multi_perform(CURLM *, int *running) {
    *running = 0;
    return CURLM_OK;
}

CURLMcode curl_multi_timeout(CURLM *, long *milliseconds) {
    *milliseconds = 0;
    return CURLM_OK;
}

CURLMcode curl_multi_fdset(CURLM *, fd_set *, fd_set *, fd_set *, int *highest) {
    *highest = -1;
    return CURLM_OK;
}

CURLM *curl_multi_init(void) {
    return (CURLM *)&queue;
}

CURLMcode curl_multi_cleanup(CURLM *) {
    return CURLM_OK;
}

CURLcode curl_global_init(long) {
    return CURLE_OK;
}

void curl_global_cleanup(void) {}

CURLsslset curl_global_sslset(curl_sslbackend, const char *, const curl_ssl_backend ***) {
    return CURLSSLSET_OK;
}

curl_version_info_data *curl_version_info(CURLversion) {
    static curl_version_info_data info = {.version = LIBCURL_VERSION,
                                          .version_num = LIBCURL_VERSION_NUM};
    return &info;
}

const char *curl_easy_strerror(CURLcode code) {
    return code == CURLE_WRITE_ERROR ? "Failed writing received data" : "The request failed";
}

const char *curl_multi_strerror(CURLMcode) {
    return "No error";
}

struct curl_slist *curl_slist_append(struct curl_slist *list, const char *text) {
    struct curl_slist *added = malloc(sizeof *added + strlen(text) + 1), **end = &list;
    if (!added)
        return NULL;
    *added = (struct curl_slist){memcpy(added + 1, text, strlen(text) + 1), NULL};
    while (*end)
        end = &(*end)->next;
    *end = added;
    return list;
}

void curl_slist_free_all(struct curl_slist *list) {
    for (struct curl_slist *next = NULL; list; list = next) {
        next = list->next;
        free(list);
    }
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
