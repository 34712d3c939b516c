/* Transfers to named hosts. This program has its own getaddrinfo, so no name is really looked up,
 * and the only address that it gives is that of the test's own loopback listener. */
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/value.h"
#include "http/http.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

enum { PATIENCE_SECONDS = 120 };

static int listener;
static struct sockaddr_in listener_address;
static http_rules *rules;
static http_access any_name;
static atomic_uint lookups;
static sem_t stalling, may_go_on;

static int resolve(const char *name, struct addrinfo **out) {
    lookups++;
    if (strcmp(name, "inside.test") == 0) {
        *out = calloc(1, sizeof **out);
        if (!*out)
            return EAI_MEMORY;
        (*out)->ai_addr = (struct sockaddr *)&listener_address;
        (*out)->ai_addrlen = sizeof listener_address;
        return 0;
    }
    if (strcmp(name, "stalled.test") == 0) {
        (void)sem_post(&stalling);
        (void)sem_wait(&may_go_on);
    }
    return EAI_NONAME;
}

/* The C library names these parameters with reserved words. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **out) {
    (void)service;
    (void)hints;
    return resolve(name, out);
}

void freeaddrinfo(struct addrinfo *list) {
    free(list);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static ortet_value *request_to(const char *host) {
    char json[128];
    (void)snprintf(json, sizeof json, "{\"method\": \"GET\", \"url\": \"http://%s:%u/\"}", host,
                   (unsigned)ntohs(listener_address.sin_port));
    ortet_value *request;
    assert_int_equal(ortet_value_from_json(&request, ortet_text(json), NULL), ORTET_OK);
    return request;
}

static http_transfer *begin(http_client **client, const ortet_value *request) {
    denial why = {0};
    http_transfer *transfer = ortet__http_begin(&why, client, &any_name, request);
    if (!transfer)
        fail_msg("%s", why.message.data);
    return transfer;
}

static void expect_failure(http_client *client, http_transfer *transfer, const char *type,
                           const char *words) {
    buffer answer = {0};
    denial why = {0};
    while (!ortet__http_outcome(&answer, &why, transfer)) {
        wait_set next = {.deadline = NEVER};
        ortet__http_await(&next, client);
        ortet__wait(&next);
        (void)ortet__http_advance(client);
    }
    assert_int_equal(answer.length, 0);
    assert_string_equal(why.type, type);
    assert_non_null(strstr(why.message.data, words));
    assert_null(strstr(why.message.data, "127.0.0.1"));
    ortet__buffer_free(&why.message);
    ortet__http_transfer_free(transfer);
}

TEST(a_name_that_leads_inside_is_not_dialled) {
    ortet_value *request = request_to("inside.test");
    http_client *client = NULL;
    unsigned before = lookups;
    for (int i = 0; i < 3; i++) {
        http_transfer *transfer = begin(&client, request);
        expect_failure(client, transfer, "HTTPDenied", "no public address");
    }
    assert_int_equal(lookups - before, 1);
    assert_int_equal(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
    ortet__http_client_free(client);
    ortet_value_free(request);
}

TEST(a_failed_lookup_is_tried_again) {
    ortet_value *request = request_to("unknown.test");
    http_client *client = NULL;
    unsigned before = lookups;
    for (int i = 0; i < 2; i++) {
        http_transfer *transfer = begin(&client, request);
        expect_failure(client, transfer, "HTTPFailed", "cannot resolve unknown.test");
    }
    assert_int_equal(lookups - before, 2);
    ortet__http_client_free(client);
    ortet_value_free(request);
}

/* Any wait here would be for ever, since the lookup goes on only after the client is gone. */
TEST(a_stalled_lookup_holds_nothing_up) {
    ortet_value *stalled = request_to("stalled.test"), *other = request_to("unknown.test");
    http_client *client = NULL;
    http_transfer *transfer = begin(&client, stalled);
    (void)ortet__http_advance(client);
    assert_int_equal(sem_wait(&stalling), 0);
    expect_failure(client, begin(&client, other), "HTTPFailed", "cannot resolve");
    assert_false(ortet__http_advance(client));
    assert_false(ortet__http_outcome(&(buffer){0}, &(denial){0}, transfer));
    ortet__http_transfer_free(transfer);
    ortet__http_client_free(client);
    assert_int_equal(sem_post(&may_go_on), 0);
    ortet_value_free(stalled);
    ortet_value_free(other);
}

static int set_up(void **state __attribute__((unused))) {
    (void)alarm(PATIENCE_SECONDS);
    struct sockaddr *address = (struct sockaddr *)&listener_address;
    socklen_t length = sizeof listener_address;
    listener_address.sin_family = AF_INET;
    listener_address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (listener < 0 || bind(listener, address, length) || listen(listener, 8) ||
        getsockname(listener, address, &length) || sem_init(&stalling, 0, 0) ||
        sem_init(&may_go_on, 0, 0))
        return -1;
    ortet_value *section;
    if (ortet_value_from_json(&section, ortet_text("{\"allow\": [\"http://*.test:*\"]}"), NULL))
        return -1;
    ortet_status status = ortet__http_rules_read(&rules, section, NULL);
    ortet_value_free(section);
    any_name = (http_access){.rules = (const http_rules *const *)&rules, .rule_count = 1};
    return status ? -1 : 0;
}

static int tear_down(void **state __attribute__((unused))) {
    ortet__http_rules_free(rules);
    return close(listener);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_that_leads_inside_is_not_dialled),
        cmocka_unit_test(a_failed_lookup_is_tried_again),
        cmocka_unit_test(a_stalled_lookup_holds_nothing_up),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
