/* `curl`: the usual options of the real one, over the HTTP gate. */
#ifndef ORTET_SHELL_CURL_H
#define ORTET_SHELL_CURL_H

#include "gate.h"

/* The real one's exit statuses. */
enum {
    BAD_PROTOCOL = 1,
    BAD_OPTION = 2,
    NO_CONNECTION = 7,
    HTTP_ERROR = 22,
    CANNOT_WRITE = 23,
    CANNOT_READ = 26,
    TIMED_OUT = 28,
    TOO_MANY_REDIRECTS = 47,
    BAD_CERTIFICATE = 60,
    BAD_ENCODING = 61,
    TOO_LARGE = 63
};

typedef struct word_list {
    const char **items;
    size_t count;
} word_list;

typedef struct options {
    word_list urls;
    word_list outputs; /* for each URL in turn; NULL stands for the URL's own file name */
    word_list headers; /* as "Name: value" */
    const char *method, *write_out, *header_file, *upload_name, *folder;
    const char *content_type; /* of the body, unless a header says otherwise */
    wire_writer body, query;
    bool has_body, is_form, is_json, is_upload, body_in_query, is_head;
    bool silent, shows_errors, verbose, shows_headers, follows, makes_folders, decodes;
    bool fails, fails_with_body, fails_early, saves_all, takes_name;
    bool is_insecure, refuses_http, refuses_https;
    double most_seconds, retry_delay, retry_seconds, most_bytes, most_rate;
    int retries;
    int redirect_bound; /* one more than the most redirects; 0 leaves that to the host */
    bool retries_refused, retries_all;
} options;

/* Exits with a message if an option is wrong or unknown. */
void parse_options(options *out, int argc, char **argv);

#endif
