#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/random.h>

#include "curl.h"

enum {
    DATA_RAW = 256,
    DATA_BINARY,
    DATA_URLENCODE,
    JSON,
    FORM_STRING,
    URL,
    URL_QUERY,
    BEARER,
    FAIL_WITH_BODY,
    CREATE_DIRS,
    RETRY,
    RETRY_DELAY,
    RETRY_REFUSED,
    RETRY_ALL,
    COMPRESSED,
    RETRY_MAX_TIME,
    OUTPUT_DIR,
    REMOTE_NAME_ALL,
    FAIL_EARLY,
    MAX_FILESIZE,
    MAX_REDIRS,
    PROTO,
    LIMIT_RATE,
    NO_EFFECT
};

/* clang-format off */
static const struct option known[] = {
    {"request", 1, 0, 'X'}, {"header", 1, 0, 'H'}, {"user-agent", 1, 0, 'A'}, {"user", 1, 0, 'u'},
    {"referer", 1, 0, 'e'}, {"cookie", 1, 0, 'b'}, {"range", 1, 0, 'r'}, {"url", 1, 0, URL},
    {"oauth2-bearer", 1, 0, BEARER}, {"url-query", 1, 0, URL_QUERY}, {"data", 1, 0, 'd'},
    {"data-ascii", 1, 0, 'd'}, {"data-raw", 1, 0, DATA_RAW}, {"data-binary", 1, 0, DATA_BINARY},
    {"data-urlencode", 1, 0, DATA_URLENCODE}, {"json", 1, 0, JSON}, {"form", 1, 0, 'F'},
    {"form-string", 1, 0, FORM_STRING}, {"upload-file", 1, 0, 'T'}, {"get", 0, 0, 'G'},
    {"head", 0, 0, 'I'}, {"location", 0, 0, 'L'}, {"output", 1, 0, 'o'}, {"remote-name", 0, 0, 'O'},
    {"create-dirs", 0, 0, CREATE_DIRS}, {"include", 0, 0, 'i'}, {"show-headers", 0, 0, 'i'},
    {"dump-header", 1, 0, 'D'}, {"write-out", 1, 0, 'w'}, {"silent", 0, 0, 's'},
    {"show-error", 0, 0, 'S'}, {"verbose", 0, 0, 'v'}, {"fail", 0, 0, 'f'},
    {"fail-with-body", 0, 0, FAIL_WITH_BODY}, {"max-time", 1, 0, 'm'}, {"retry", 1, 0, RETRY},
    {"retry-delay", 1, 0, RETRY_DELAY}, {"help", 0, 0, 'h'}, {"version", 0, 0, 'V'},
    {"compressed", 0, 0, COMPRESSED}, {"retry-connrefused", 0, 0, RETRY_REFUSED},
    {"retry-all-errors", 0, 0, RETRY_ALL},
    {"retry-max-time", 1, 0, RETRY_MAX_TIME}, {"output-dir", 1, 0, OUTPUT_DIR},
    {"remote-name-all", 0, 0, REMOTE_NAME_ALL}, {"remote-header-name", 0, 0, 'J'},
    {"fail-early", 0, 0, FAIL_EARLY}, {"max-filesize", 1, 0, MAX_FILESIZE},
    {"max-redirs", 1, 0, MAX_REDIRS}, {"proto", 1, 0, PROTO}, {"limit-rate", 1, 0, LIMIT_RATE},
    {"insecure", 0, 0, 'k'},
    /* The host makes the connection. */
    {"ipv4", 0, 0, '4'}, {"ipv6", 0, 0, '6'}, {"http1.0", 0, 0, '0'},
    {"http1.1", 0, 0, NO_EFFECT}, {"http2", 0, 0, NO_EFFECT}, {"tlsv1", 0, 0, '1'},
    {"tlsv1.2", 0, 0, NO_EFFECT}, {"ssl-no-revoke", 0, 0, NO_EFFECT}, {"noproxy", 1, 0, NO_EFFECT},
    {"no-keepalive", 0, 0, NO_EFFECT}, {"keepalive-time", 1, 0, NO_EFFECT},
    {"tcp-nodelay", 0, 0, NO_EFFECT}, {"speed-limit", 1, 0, 'Y'}, {"speed-time", 1, 0, 'y'},
    /* A body arrives whole, one URL after another, and there is no .curlrc. */
    {"continue-at", 1, 0, 'C'}, {"remove-on-error", 0, 0, NO_EFFECT}, {"parallel", 0, 0, 'Z'},
    {"parallel-max", 1, 0, NO_EFFECT}, {"disable", 0, 0, 'q'}, {"basic", 0, 0, NO_EFFECT},
    /* The gate bounds connecting; there is no meter, and no URL is a pattern. */
    {"connect-timeout", 1, 0, NO_EFFECT}, {"globoff", 0, 0, 'g'},
    {"no-progress-meter", 0, 0, NO_EFFECT}, {"progress-bar", 0, 0, '#'}, {"no-buffer", 0, 0, 'N'},
    {0}};
/* clang-format on */

static char boundary[41] = "------------------------";

static void add_word(word_list *list, const char *word) {
    list->items =
        reallocarray(list->items, list->count + 1, sizeof *list->items) ?: (abort(), NULL);
    list->items[list->count++] = word;
}

static char *joined(const char *first, const char *second) {
    wire_writer text = {0};
    text_add(&text, first);
    text_add(&text, second);
    return text_end(&text);
}

static void add_file(wire_writer *out, const char *path) {
    if (!append_file(out, path))
        err(CANNOT_READ, "(%d) cannot read %s", CANNOT_READ, path);
}

static void add_headers(options *self, const char *given) {
    wire_writer lines = {0};
    if (*given != '@') {
        add_word(&self->headers, given);
        return;
    }
    add_file(&lines, given + 1);
    for (char *line = strtok(text_end(&lines), "\r\n"); line; line = strtok(NULL, "\r\n"))
        add_word(&self->headers, line);
}

/* "text", "=text", "name=text", "@file" or "name@file". */
static void add_encoded(wire_writer *out, const char *given) {
    const char *mark = strchr(given, '=') ?: strchr(given, '@');
    wire_writer plain = {0};
    if (mark && *mark == '@')
        add_file(&plain, mark + 1);
    else
        text_add(&plain, mark ? mark + 1 : given);
    if (mark && mark > given) {
        wire_append(out, given, mark - given);
        wire_put_tag(out, '=');
    }
    for (uint32_t i = 0; i < plain.length; i++) {
        uint8_t byte = plain.data[i];
        char text[4] = {byte == ' ' ? '+' : (char)byte};
        if (!byte || (!isalnum(byte) && !strchr("-._~ ", byte)))
            (void)snprintf(text, sizeof text, "%%%02X", byte);
        text_add(out, text);
    }
    free(plain.data);
}

static void add_data(options *self, int kind, const char *given) {
    wire_writer *body = &self->body;
    if (self->is_form || self->is_upload)
        errx(BAD_OPTION, "only one kind of request body can be given");
    if (self->has_body && kind != JSON)
        wire_put_tag(body, '&');
    uint32_t start = body->length;
    if (kind == DATA_URLENCODE)
        add_encoded(body, given);
    else if (*given == '@' && kind != DATA_RAW)
        add_file(body, given + 1);
    else
        text_add(body, given);
    if (*given == '@' && kind == 'd') {
        uint32_t end = body->length;
        for (body->length = start; start < end; start++)
            if (body->data[start] != '\r' && body->data[start] != '\n')
                body->data[body->length++] = body->data[start];
    }
    self->has_body = true;
    self->is_json |= kind == JSON;
    self->content_type = self->is_json ? "application/json" : "application/x-www-form-urlencoded";
}

static void add_form_name(wire_writer *body, const char *key, const char *name) {
    text_add(body, key);
    text_add(body, "=\"");
    for (; *name; name++)
        text_add(body, *name == '"'    ? "%22"
                       : *name == '\r' ? "%0D"
                       : *name == '\n' ? "%0A"
                                       : (char[]){*name, 0});
    text_add(body, "\"");
}

/* Cuts ";key=value" off the end of a form field, and returns the value. */
static const char *take_setting(char *text, const char *key) {
    char *at = strrchr(text, ';');
    if (!at || strncmp(at + 1, key, strlen(key)) != 0)
        return NULL;
    *at = '\0';
    return at + 1 + strlen(key);
}

static void begin_form(options *self) {
    unsigned long long number = 0;
    if (self->has_body)
        errx(BAD_OPTION, "only one kind of request body can be given");
    if (getrandom(&number, sizeof number, 0) < 0)
        err(BAD_OPTION, "no randomness");
    (void)snprintf(boundary + strlen(boundary), 17, "%016llx", number);
    self->content_type = joined("multipart/form-data; boundary=", boundary);
    self->has_body = self->is_form = true;
}

/* "name=text", "name=@file" or "name=<file", with ";type=" and ";filename=" unless `is_literal`. */
static void add_field(options *self, char *name, bool is_literal) {
    wire_writer *body = &self->body;
    char *value = strchr(name, '=');
    if (!value)
        errx(BAD_OPTION, "option -F: a field is written name=value");
    if (!self->is_form)
        begin_form(self);
    *value++ = '\0';
    const char *type = NULL, *file_name = NULL;
    for (int i = 0; i < 2 && !is_literal; i++) {
        type = take_setting(value, "type=") ?: type;
        file_name = take_setting(value, "filename=") ?: file_name;
    }
    if (!is_literal && *value == '@') {
        file_name = file_name ?: (strrchr(value, '/') ?: value) + 1;
        type = type ?: "application/octet-stream";
    }
    text_add(body, joined("--", boundary));
    add_form_name(body, "\r\nContent-Disposition: form-data; name", name);
    if (file_name)
        add_form_name(body, "; filename", file_name);
    text_add(body, type ? joined("\r\nContent-Type: ", type) : "");
    text_add(body, "\r\n\r\n");
    if (!is_literal && (*value == '@' || *value == '<'))
        add_file(body, value + 1);
    else
        text_add(body, value);
    text_add(body, "\r\n");
}

static void add_user(options *self, const char *account) {
    wire_writer header = {0};
    if (!strchr(account, ':'))
        errx(BAD_OPTION, "option -u: give user:password, as there is no terminal to ask on");
    text_add(&header, "Authorization: Basic ");
    base64_write(&header, account, strlen(account));
    add_word(&self->headers, text_end(&header));
}

static double number_from(const char *text) {
    char *end = NULL;
    double value = strtod(text, &end);
    if (end == text || *end || !(value >= 0 && value < 1e9))
        errx(BAD_OPTION, "expected a proper numerical parameter, not %s", text);
    return value;
}

static double size_from(char *text) {
    static const char units[] = "kmg";
    char *last = *text ? strchr(text, '\0') - 1 : NULL;
    const char *unit = last ? strchr(units, tolower(*last)) : NULL;
    if (unit)
        *last = '\0';
    return number_from(text) * (unit ? 1 << 10 * (unit - units + 1) : 1);
}

/* Each name has "+" or nothing to allow it, "-" to forbid it, or "=" to allow it alone. */
static void choose_protocols(options *self, char *list) {
    for (char *word; (word = strsep(&list, ","));) {
        const char *name = word + strspn(word, "+-=");
        bool is_all = strcasecmp(name, "all") == 0;
        if (*word == '=')
            self->refuses_http = self->refuses_https = true;
        if (is_all || strcasecmp(name, "http") == 0)
            self->refuses_http = *word == '-';
        if (is_all || strcasecmp(name, "https") == 0)
            self->refuses_https = *word == '-';
    }
}

static _Noreturn void show_help(void) {
    puts("Usage: curl [options...] <url>\nRequests go through the sandbox's HTTP policy. Options:");
    for (const struct option *each = known; each->name; each++)
        printf(" %c%c --%s%s\n", each->val < DATA_RAW ? '-' : ' ',
               each->val < DATA_RAW ? each->val : ' ', each->name, each->has_arg ? " <value>" : "");
    exit(0);
}

static bool *switch_for(options *self, int option) {
    const struct {
        int option;
        bool *flag;
    } switches[] = {{'G', &self->body_in_query},  {'I', &self->is_head},
                    {'L', &self->follows},        {'i', &self->shows_headers},
                    {'s', &self->silent},         {'S', &self->shows_errors},
                    {'v', &self->verbose},        {FAIL_WITH_BODY, &self->fails_with_body},
                    {'f', &self->fails},          {CREATE_DIRS, &self->makes_folders},
                    {COMPRESSED, &self->decodes}, {FAIL_EARLY, &self->fails_early},
                    {'J', &self->takes_name},     {REMOTE_NAME_ALL, &self->saves_all},
                    {'k', &self->is_insecure}};
    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++)
        if (switches[i].option == option)
            return switches[i].flag;
    return NULL;
}

static const char *header_for(int option) {
    return option == 'A'      ? "User-Agent: "
           : option == 'e'    ? "Referer: "
           : option == 'b'    ? "Cookie: "
           : option == 'r'    ? "Range: bytes="
           : option == BEARER ? "Authorization: Bearer "
                              : NULL;
}

static void apply(options *self, int option, char *value) {
    switch (option) {
    case 'X':
        self->method = value;
        break;
    case 'H':
        add_headers(self, value);
        break;
    case 'u':
        add_user(self, value);
        break;
    case 'd':
    case DATA_RAW:
    case DATA_BINARY:
    case DATA_URLENCODE:
    case JSON:
        add_data(self, option, value);
        break;
    case 'F':
    case FORM_STRING:
        add_field(self, value, option == FORM_STRING);
        break;
    case 'T':
        if (self->has_body)
            errx(BAD_OPTION, "only one kind of request body can be given");
        add_file(&self->body, value);
        self->upload_name = strrchr(value, '/') ? strrchr(value, '/') + 1 : value;
        self->has_body = self->is_upload = true;
        break;
    case URL_QUERY:
        text_add(&self->query, self->query.length ? "&" : "");
        add_encoded(&self->query, value);
        break;
    case 1:
    case URL:
        add_word(&self->urls, value);
        break;
    case 'o':
    case 'O':
        add_word(&self->outputs, option == 'o' ? value : NULL);
        break;
    case 'D':
        self->header_file = value;
        break;
    case 'w':
        self->write_out = value;
        break;
    case 'm':
        self->most_seconds = number_from(value);
        break;
    case RETRY:
        self->retries = (int)number_from(value);
        break;
    case RETRY_MAX_TIME:
        self->retry_seconds = number_from(value);
        break;
    case MAX_FILESIZE:
        self->most_bytes = size_from(value);
        break;
    case LIMIT_RATE:
        self->most_rate = size_from(value);
        break;
    case MAX_REDIRS:
        self->redirect_bound = strcmp(value, "-1") == 0 ? 0 : (int)number_from(value) + 1;
        break;
    case PROTO:
        choose_protocols(self, value);
        break;
    case OUTPUT_DIR:
        self->folder = value;
        break;
    case 'C':
        if (strcmp(value, "-") != 0)
            errx(BAD_OPTION, "option -C: only '-' is supported in this sandbox");
        break;
    case RETRY_REFUSED:
        self->retries_refused = true;
        break;
    case RETRY_ALL:
        self->retries_all = true;
        break;
    case RETRY_DELAY:
        self->retry_delay = number_from(value);
        break;
    case 'V':
        puts("curl (Ortet): the usual options of curl over the sandbox's HTTP gate");
        exit(0);
    case 'h':
        show_help();
    default:
        break;
    }
}

static _Noreturn void refuse(int problem, const char *word) {
    char letter[] = {'-', (char)optopt, '\0'};
    errx(BAD_OPTION, "option %s: %s", optopt > 0 && optopt < DATA_RAW ? letter : word,
         problem == ':' ? "requires parameter"
                        : "is not supported in this sandbox; 'curl --help' lists those that are");
}

void parse_options(options *out, int argc, char **argv) {
    wire_writer letters = {0};
    text_add(&letters, "-:");
    for (const struct option *each = known; each->name; each++)
        if (each->val < DATA_RAW)
            text_add(&letters, (char[]){(char)each->val, each->has_arg ? ':' : '\0', '\0'});
    for (int option = 0;
         (option = getopt_long(argc, argv, text_end(&letters), known, NULL)) >= 0;) {
        if (option == '?' || option == ':')
            refuse(option, argv[optind - 1]);
        if (option == 'b' && !strchr(optarg, '='))
            errx(BAD_OPTION, "option -b: cookie files are not supported in this sandbox");
        bool *flag = switch_for(out, option);
        if (flag)
            *flag = true;
        else if (header_for(option))
            add_word(&out->headers, joined(header_for(option), optarg));
        else
            apply(out, option, optarg);
    }
    for (; optind < argc; optind++)
        add_word(&out->urls, argv[optind]);
    if (out->urls.count == 0)
        errx(BAD_OPTION, "(2) no URL specified");
    if (out->write_out && *out->write_out == '@') {
        wire_writer format = {0};
        add_file(&format, out->write_out + 1);
        out->write_out = text_end(&format);
    }
    if (out->is_form)
        text_add(&out->body, joined(joined("--", boundary), "--\r\n"));
    if (out->body_in_query && out->has_body && !out->is_form && !out->is_upload) {
        text_add(&out->query, out->query.length ? "&" : "");
        wire_append(&out->query, out->body.data, out->body.length);
        out->has_body = out->is_json = false;
        out->body.length = 0;
    }
    free(letters.data);
}
