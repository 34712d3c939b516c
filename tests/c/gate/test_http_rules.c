/* URLs, addresses, rules and secrets as pure functions: no test here opens a socket or looks up a
 * name. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/value.h"
#include "http/private.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static void expect_within(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" lacks \"%s\"", text ? text : "", part);
}

/* JSON, with ' for ". */
static ortet_value *value_of(const char *text) {
    buffer json = {0};
    for (; *text; text++)
        buffer_add_u8(&json, (uint8_t)(*text == '\'' ? '"' : *text));
    ortet_value *value;
    ortet_error err;
    if (ortet_value_from_json(&value, buffer_span(&json), &err))
        fail_msg("%s: %s", json.data, err.message);
    ortet__buffer_free(&json);
    return value;
}

static http_rules *rules_of(const char *json) {
    ortet_value *section = value_of(json);
    http_rules *rules;
    ortet_error err;
    if (ortet__http_rules_read(&rules, section, &err))
        fail_msg("%s", err.message);
    ortet_value_free(section);
    return rules;
}

static http_url url_of(const char *text) {
    http_url url;
    const char *problem = ortet__url_parse(&url, ortet_text(text), NULL);
    if (problem)
        fail_msg("%s: %s", text, problem);
    return url;
}

static ip_address address_of(const char *text) {
    ip_address address;
    if (!ortet__address_parse(&address, ortet_text(text)))
        fail_msg("%s is no address", text);
    return address;
}

/* ---- Addresses. */

static uint32_t number_of(const char *text) {
    ip_address address = address_of(text);
    uint32_t number = 0;
    for (size_t i = 0; i < 4; i++)
        number = number << 8 | address.bytes[i];
    return number;
}

/* As itself, and as each IPv6 address that stands for it. */
static void expect_v4(uint32_t number, bool is_public) {
    unsigned high = number >> 16, low = number & 0xffff;
    char forms[4][48];
    (void)snprintf(forms[0], sizeof *forms, "%u.%u.%u.%u", high >> 8, high & 255, low >> 8,
                   low & 255);
    (void)snprintf(forms[1], sizeof *forms, "[::ffff:%x:%x]", high, low);
    (void)snprintf(forms[2], sizeof *forms, "[64:ff9b::%x:%x]", high, low);
    (void)snprintf(forms[3], sizeof *forms, "[2002:%x:%x::1]", high, low);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (ortet__address_is_public(address_of(forms[i])) != is_public)
            fail_msg("%s should be %s", forms[i], is_public ? "public" : "closed");
}

TEST(ipv4_ranges_end_exactly_at_their_edges) {
    static const char *const closed[][2] = {
        {"0.0.0.0", "0.255.255.255"},       {"10.0.0.0", "10.255.255.255"},
        {"100.64.0.0", "100.127.255.255"},  {"127.0.0.0", "127.255.255.255"},
        {"168.63.129.16", "168.63.129.16"}, {"169.254.0.0", "169.254.255.255"},
        {"172.16.0.0", "172.31.255.255"},   {"192.0.0.0", "192.0.0.255"},
        {"192.0.2.0", "192.0.2.255"},       {"192.88.99.0", "192.88.99.255"},
        {"192.168.0.0", "192.168.255.255"}, {"198.18.0.0", "198.19.255.255"},
        {"198.51.100.0", "198.51.100.255"}, {"203.0.113.0", "203.0.113.255"},
        {"224.0.0.0", "255.255.255.255"},
    };
    for (size_t i = 0; i < COUNT_OF(closed); i++) {
        uint32_t first = number_of(closed[i][0]), last = number_of(closed[i][1]);
        expect_v4(first, false);
        expect_v4(first + (last - first) / 2, false);
        expect_v4(last, false);
        if (first > 0)
            expect_v4(first - 1, true);
        if (last < UINT32_MAX)
            expect_v4(last + 1, true);
    }
}

TEST(only_global_ipv6_is_public) {
    static const char *const closed[] = {
        "[::]",          "[::1]",     "[::1.2.3.4]", "[::ffff:0:1.2.3.4]", "[64:ff9b:1::1]",
        "[100::1]",      "[1fff::1]", "[2001::1]",   "[2001:1ff::1]",      "[2001:db8::1]",
        "[3fff:fff::1]", "[4000::]",  "[fc00::1]",   "[fd00:ec2::254]",    "[fe80::1]",
        "[fec0::1]",     "[ff02::1]",
    };
    static const char *const open[] = {"[2000::]",     "[2001:200::]", "[2001:db7::]",
                                       "[2001:db9::]", "[2003::]",     "[3fff:1000::]"};
    for (size_t i = 0; i < COUNT_OF(closed); i++)
        if (ortet__address_is_public(address_of(closed[i])))
            fail_msg("%s is taken for public", closed[i]);
    for (size_t i = 0; i < COUNT_OF(open); i++)
        if (!ortet__address_is_public(address_of(open[i])))
            fail_msg("%s is taken for closed", open[i]);
}

TEST(the_host_decides_what_may_be_dialled) {
    static const struct {
        const char *url, *address;
        bool allowed;
    } cases[] = {
        {"http://example.com", "1.2.3.4", true},
        {"http://example.com", "[2003::1]", true},
        {"http://example.com", "127.0.0.1", false},
        {"http://example.com", "169.254.0.1", false},
        {"http://example.com", "[::ffff:10.0.0.1]", false},
        {"http://localhost.example.com", "127.0.0.1", false},
        {"http://notlocalhost", "127.0.0.1", false},
        {"http://localhost", "127.0.0.1", true},
        {"http://app.localhost", "[::1]", true},
        {"http://localhost", "10.0.0.1", false},
        {"http://localhost", "1.2.3.4", false},
        {"http://10.0.0.1", "10.0.0.1", true},
        {"http://10.0.0.1", "10.0.0.2", false},
        {"http://10.0.0.1", "[a00:1::]", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url = url_of(cases[i].url);
        if (ortet__url_may_dial(&url, address_of(cases[i].address)) != cases[i].allowed)
            fail_msg("%s at %s", cases[i].url, cases[i].address);
        url_free(&url);
    }
}

/* ---- URLs. */

TEST(urls_have_one_normal_form) {
    static const char *const cases[][2] = {
        {"HTTPS://Example.COM", "https://example.com/"},
        {"https://example.com.:443?q", "https://example.com/?q"},
        {"http://example.com:/a#b?c", "http://example.com/a"},
        {"http://example.com:0443/", "http://example.com:443/"},
        {"http://example.com#@evil.test/", "http://example.com/"},
        {"http://example.com?@evil.test/", "http://example.com/?@evil.test/"},
        {"http://[0:0::0:A]:81/", "http://[::a]:81/"},
        {"http://h/a/./b/../c", "http://h/a/c"},
        {"http://h/a/b/..", "http://h/a/"},
        {"http://h/a/.", "http://h/a/"},
        {"http://h/../../a", "http://h/a"},
        {"http://h/a//../b", "http://h/a/b"},
        {"http://h/a/%2e%2E/b/.%2e/c", "http://h/c"},
        {"http://h/.../..a/a../.git", "http://h/.../..a/a../.git"},
        {"http://h/%41%7e%2f%3f", "http://h/A~%2F%3F"},
        {"http://h/100%/%zz", "http://h/100%25/%25zz"},
        {"http://h/a b/\xc3\xa9{}", "http://h/a%20b/%C3%A9%7B%7D"},
        {"http://h/?a=%2e%2f/../\\ \xc3\xa9", "http://h/?a=%2e%2f/../\\%20%C3%A9"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url = url_of(cases[i][0]);
        assert_string_equal(url.text.data, cases[i][1]);
        url_free(&url);
    }
}

TEST(ambiguous_urls_are_refused) {
    static const char *const cases[][2] = {
        {"", "http://"},
        {"file:///etc/passwd", "http://"},
        {"gopher://example.com/", "http://"},
        {" http://example.com/", "http://"},
        {"http:/example.com/", "http://"},
        {"http:///example.com/", "no host"},
        {"http://example.com@evil.test/", "user name"},
        {"http://example.com:80@evil.test/", "user name"},
        {"http://example.com\\@evil.test/", "backslash"},
        {"http://example.com/a\\..\\b", "backslash"},
        {"http://example.com%2eevil.test/", "character"},
        {"http://example.com evil.test/", "character"},
        {"http://*.example.com/", "character"},
        {"http://ex\xd0\xb0mple.com/", "xn--"},
        {"http://example\xe3\x80\x82org/", "xn--"},
        {"http://.example.com/", "empty label"},
        {"http://example..com/", "empty label"},
        {"http://example.com../", "empty label"},
        {"http://127.1/", "number"},
        {"http://2130706433/", "number"},
        {"http://0X7F000001/", "number"},
        {"http://0177.0.0.1/", "number"},
        {"http://127.0.0.0x1/", "number"},
        {"http://1.2.3.256/", "number"},
        {"http://[fe80::1%25eth0]/", "IPv6"},
        {"http://[1.2.3.4]/", "IPv6"},
        {"http://[::1]x/", "IPv6"},
        {"http://[::1/", "IPv6"},
        {"http://h:0/", "port"},
        {"http://h:65616/", "port"},
        {"http://h:4294967376/", "port"},
        {"http://h:+80/", "port"},
        {"http://h:80:81/", "port"},
        {"http://h:*/", "port"},
        {"http://h/a\r\nHost: evil.test", "control"},
        {"http://h/.\t./", "control"},
        {"http://h/a/..%2fb", "hides"},
        {"http://h/a/x%2F%2e%2e", "hides"},
        {"http://h/a/..%5cb", "hides"},
        {"http://h/a/%252e%252e/b", "hides"},
        {"http://h/a/%%32e%%32e/b", "hides"},
        {"http://h/a/..;x/b", "hides"},
        {"http://h/a/..%20/b", "hides"},
        {"http://h/a/..%00/b", "hides"},
        {"http://h/a/%c0%ae%c0%ae/b", "hides"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url url;
        const char *problem = ortet__url_parse(&url, ortet_text(cases[i][0]), NULL);
        if (!problem || !strstr(problem, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], problem ? problem : "accepted");
        url_free(&url);
    }
}

TEST(a_url_is_limited_before_and_after_escaping) {
    buffer text = {0};
    buffer_add_text(&text, "http://h/");
    while (text.length < URL_MAX_BYTES)
        buffer_add_u8(&text, 'a');
    http_url url = url_of(text.data);
    url_free(&url);
    text.data[text.length - 1] = '"';
    expect_within(ortet__url_parse(&url, buffer_span(&text), NULL), "32 KiB");
    url_free(&url);
    text.data[strlen("http://h")] = 'a';
    expect_within(ortet__url_parse(&url, buffer_span(&text), NULL), "253");
    url_free(&url);
    ortet__buffer_free(&text);
}

TEST(references_resolve_against_their_base) {
    static const char *const cases[][2] = {
        {"", "https://h:8/a/b?q"},
        {"#f", "https://h:8/a/b?q"},
        {"?r", "https://h:8/a/b?r"},
        {"c", "https://h:8/a/c"},
        {"c/d:e", "https://h:8/a/c/d:e"},
        {"../../c", "https://h:8/c"},
        {"/c", "https://h:8/c"},
        {"//other/c", "https://other/c"},
        {"HTTP://other", "http://other/"},
        {"@other/", "https://h:8/a/@other/"},
        {"file:///etc", NULL},
        {"/\\other/", NULL},
        {"///other/", NULL},
        {"http:c", NULL},
    };
    http_url base = url_of("https://h:8/a/b?q"), url;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *problem = ortet__url_parse(&url, ortet_text(cases[i][0]), &base);
        assert_string_equal(problem ? "refused" : url.text.data,
                            cases[i][1] ? cases[i][1] : "refused");
        url_free(&url);
    }
    url_free(&base);
}

TEST(random_urls_settle_at_once_and_stay_within_their_pattern) {
    static const char *const pieces[] = {
        "/", "/", ".", "..", "%2e", "%2F", "%25", "%", "2e", "v1",  "v1",  "\\", "?",
        "#", "@", ":", ";",  " ",   "[",   "]",   "a", "80", "%5c", "%41", "*",  "\xc3\xa9"};
    http_url pattern;
    assert_null(ortet__url_parse_pattern(&pattern, ortet_text("http://a.test/v1/*")));
    uint64_t seed = 1;
    unsigned matched = 0;
    for (unsigned round = 0; round < 50000; round++) {
        buffer text = {0};
        buffer_add_text(&text, round % 2 ? "http://a.test" : "http://a.test/v1/");
        for (unsigned i = 0; i < 1 + round % 9; i++) {
            seed = seed * 6364136223846793005u + 1442695040888963407u;
            buffer_add_text(&text, pieces[(seed >> 33) % COUNT_OF(pieces)]);
        }
        http_url url;
        if (!ortet__url_parse(&url, buffer_span(&text), NULL)) {
            http_url again = url_of(url.text.data);
            assert_string_equal(again.text.data, url.text.data);
            url_free(&again);
            bool matches = ortet__url_matches(&pattern, &url);
            assert_int_equal(matches, strncmp(url.text.data, "http://a.test/v1/", 17) == 0);
            ortet__buffer_cut(&url.text, url.path_end);
            assert_null(strstr(url.text.data, "/../"));
            assert_null(strpbrk(url.text.data, "\\ #?"));
            matched += matches;
        }
        url_free(&url);
        ortet__buffer_free(&text);
    }
    assert_in_range(matched, 10000, 30000);
    url_free(&pattern);
}

/* ---- Rules. */

TEST(patterns_match_each_part_by_itself) {
    static const struct {
        const char *pattern, *url;
        bool matches;
    } cases[] = {
        {"https://api.example.com/v1/*", "https://API.example.com.:443/v1/a/b?c", true},
        {"https://api.example.com/v1/*", "https://api.example.com/v1/", true},
        {"https://api.example.com/v1/*", "https://api.example.com/v1/group%2Fproject", true},
        {"https://api.example.com/v1/*", "https://api.example.com/v1", false},
        {"https://api.example.com/v1/*", "https://api.example.com/v10/", false},
        {"https://api.example.com/v1/*", "https://api.example.com/V1/", false},
        {"https://api.example.com/v1/*", "https://api.example.com/v1%2Fa", false},
        {"https://api.example.com/v1/*", "https://api.example.com/v1/%2e%2e/admin", false},
        {"https://api.example.com/v1/*", "https://api.example.com/admin?/v1/", false},
        {"https://api.example.com/v1/*", "http://api.example.com:443/v1/", false},
        {"https://api.example.com/v1/*", "https://api.example.com:8443/v1/", false},
        {"https://api.example.com/v1/*", "https://api.example.com.evil.test/v1/", false},
        {"https://api.example.com/v1/*", "https://xapi.example.com/v1/", false},
        {"https://api.example.com/v1/*", "https://x.api.example.com/v1/", false},
        {"https://*.example.com", "https://a.b.example.com/c", true},
        {"https://*.example.com", "https://example.com/", false},
        {"https://*.example.com", "https://evilexample.com/", false},
        {"https://*.example.com", "https://evil.test/.example.com/", false},
        {"https://*.example.com", "https://evil.test#.example.com", false},
        {"https://h:*", "https://h:1/", true},
        {"https://h/", "https://h/?q", true},
        {"https://h/", "https://h/a", false},
        {"https://h/a", "https://h/a/", false},
        {"https://h/a*", "https://h/ab/c", true},
        {"https://h/a/**", "https://h/a/b/c", true},
        {"https://h/caf\xc3\xa9/%7Ea", "https://h/caf%c3%a9/~a", true},
        {"https://h/users/*/name", "https://h/users/a%20b/name", true},
        {"https://h/users/*/name", "https://h/users/a/keys/name", false},
        {"https://h/users/*/name", "https://h/users/a%2Fkeys/name", false},
        {"https://h/users/*/name", "https://h/users//name", false},
        {"https://h/*.json", "https://h/a.json.json", true},
        {"https://h/*.json", "https://h/a.jsonp", false},
        {"https://h/*.json", "https://h/keys;.json", false},
        {"https://h/*0", "https://h/a%20", false},
        {"http://*", "http://example.com/", true},
        {"http://*", "http://1.2.3.4/", true},
        {"http://*", "http://example.com:81/", false},
        {"http://*", "http://127.0.0.1/", false},
        {"http://*", "http://0.0.0.0/", false},
        {"http://*", "http://10.0.0.1./", false},
        {"http://*", "http://[::ffff:127.0.0.1]/", false},
        {"http://*", "http://LOCALHOST./", false},
        {"http://*", "http://a.localhost/", false},
        {"http://*.localhost", "http://a.localhost/", true},
        {"http://localhost", "http://127.0.0.1/", false},
        {"http://10.0.0.1", "http://10.0.0.1/", true},
        {"http://10.0.0.1", "http://10.0.0.10/", false},
        {"http://[::1]:*", "http://[0::0:1]:8/", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        http_url pattern, url = url_of(cases[i].url);
        assert_null(ortet__url_parse_pattern(&pattern, ortet_text(cases[i].pattern)));
        if (ortet__url_matches(&pattern, &url) != cases[i].matches)
            fail_msg("%s against %s", cases[i].url, cases[i].pattern);
        url_free(&pattern);
        url_free(&url);
    }
}

TEST(a_section_may_have_comments) {
    ortet_value *section =
        value_of("{'$comment': 'a', 'allow': [{'$comment': 'b', 'url': 'https://h'}]}");
    http_rules *rules;
    assert_int_equal(ortet__http_rules_read(&rules, section, NULL), ORTET_OK);
    ortet__http_rules_free(rules);
    ortet_value_free(section);
}

TEST(a_bad_section_is_refused_with_its_place) {
    static const char *const cases[][2] = {
        {"[]", "http: must be a map"},
        {"{}", "http.allow: must be a list"},
        {"{'allow': 'https://h'}", "http.allow: must be a list"},
        {"{'allow': [], 'deny': []}", "http.deny: unknown key"},
        {"{'allow': [], 'max_response_bytes': -1}", "http.max_response_bytes: must be"},
        {"{'allow': [], 'max_response_bytes': 134217729}", "http.max_response_bytes: must be"},
        {"{'allow': [], 'max_request_bytes': '1'}", "http.max_request_bytes: must be"},
        {"{'allow': ['https://h', 1]}", "http.allow[1]: must be"},
        {"{'allow': ['example.com']}", "http.allow[0]: \"example.com\" is not a URL pattern"},
        {"{'allow': ['*']}", "http:// or https://"},
        {"{'allow': ['https://*example.com']}", "wildcard"},
        {"{'allow': ['https://example.*']}", "wildcard"},
        {"{'allow': ['https://*.']}", "empty label"},
        {"{'allow': ['https://*.0.0.1']}", "number"},
        {"{'allow': ['https://h/a?b=*']}", "no query"},
        {"{'allow': ['https://h/**/a']}", "across slashes"},
        {"{'allow': ['https://a https://b']}", "space"},
        {"{'allow': ['https://me:hunter2@h']}", "http.allow[0]: not a URL pattern"},
        {"{'allow': ['GET POST https://h']}", "\"GET POST\" is not a method"},
        {"{'allow': ['GET, https://h']}", "is not a method"},
        {"{'allow': ['connect https://h']}", "CONNECT"},
        {"{'allow': [{'methods': ['GET']}]}", "http.allow[0].url: must be"},
        {"{'allow': [{'url': 'https://h', 'method': 'GET'}]}", "http.allow[0].method: unknown"},
        {"{'alow': []}", "did you mean \"allow\""},
        {"{'allow': [{'url': 'https://h', 'methods': []}]}", "http.allow[0].methods: must be"},
        {"{'allow': [{'url': 'https://h', 'methods': ['GET', 1]}]}", "http.allow[0].methods[1]"},
        {"{'allow': [{'url': 'https://h', 'methods': ['GET,PUT']}]}", "http.allow[0].methods[0]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ortet_value *section = value_of(cases[i][0]);
        http_rules *rules;
        ortet_error err;
        assert_int_equal(ortet__http_rules_read(&rules, section, &err), ORTET_BAD_POLICY);
        assert_null(rules);
        expect_within(err.message, cases[i][1]);
        ortet_value_free(section);
    }
}

TEST(rules_describe_themselves_in_normal_form) {
    http_rules *rules = rules_of("{'allow': [' HTTPS://A.test ', 'get, Post http://b.test:80/x/*',"
                                 "{'url': 'https://*.c.test:*/', 'methods': ['put']}]}");
    buffer text = {0};
    ortet__http_rules_describe(&text, rules);
    assert_string_equal(text.data, "- https://a.test/* (any method)\n"
                                   "- GET,POST http://b.test/x/*\n"
                                   "- PUT https://*.c.test:*/\n");
    ortet__buffer_free(&text);
    ortet__http_rules_free(rules);
}

/* `refusal` is part of "type: message", or NULL if the request is to pass. */
static void expect_verdict(const http_access *access, const char *json, const char *refusal) {
    ortet_value *request = value_of(json);
    denial why = {0};
    bool passed = ortet__http_check(&why, access, request);
    if (passed != !refusal)
        fail_msg("%s: %s", json, passed ? "passed" : why.message.data);
    if (refusal) {
        buffer text = {0};
        ortet__buffer_format(&text, "%s: %s", why.type, why.message.data);
        expect_within(text.data, refusal);
        ortet__buffer_free(&text);
    }
    ortet__buffer_free(&why.message);
    ortet_value_free(request);
}

TEST(a_request_must_satisfy_every_policy) {
    http_rules *parent = rules_of("{'allow': ['GET,PUT http://a.test', 'http://127.0.0.1']}");
    http_rules *child = rules_of("{'allow': ['GET,POST http://*']}");
    const http_rules *both[] = {parent, child};
    http_access access = {.rules = both, .rule_count = 2};
    expect_verdict(&access, "{'method': 'get', 'url': 'http://a.test/'}", NULL);
    expect_verdict(
        &access, "{'method': 'POST', 'url': 'http://a.test/'}",
        "HTTPDenied: POST http://a.test/ is not allowed: http.allow permits only GET,PUT "
        "http://a.test/*; http://127.0.0.1/* (any method)");
    expect_verdict(&access, "{'method': 'PUT', 'url': 'http://a.test/'}", "GET,POST http://*/*");
    expect_verdict(&access, "{'method': 'GE', 'url': 'http://a.test/'}", "not allowed");
    expect_verdict(&access, "{'method': 'GET', 'url': 'http://b.test/'}", "not allowed");
    expect_verdict(&access, "{'method': 'GET', 'url': 'http://127.0.0.1/'}", "is not public");
    access.rule_count = 1;
    expect_verdict(&access, "{'method': 'PURGE', 'url': 'http://127.0.0.1/'}", NULL);
    expect_verdict(&access, "{'method': 'connect', 'url': 'http://127.0.0.1/'}", "never");
    access.rule_count = 0;
    expect_verdict(&access, "{'method': 'GET', 'url': 'http://a.test/'}", "HTTP is off");
    ortet__http_rules_free(parent);
    ortet__http_rules_free(child);
}

TEST(a_malformed_request_is_refused) {
#define WITH(rest) "{'method': 'POST', 'url': 'http://h/', " rest "}"
    static const char *const cases[][2] = {
        {"[]", "TypeError"},
        {"{'method': 'POST', 'url': 1}", "TypeError"},
        {"{'method': 'GET / HTTP/1.1', 'url': 'http://h/'}", "not a method"},
        {"{'method': 'POST', 'url': 'http://h\\u0000.evil.test/'}", "control character"},
        {WITH("'body': 'text'"), "TypeError"},
        {WITH("'body': null, 'headers': null"), NULL},
        {WITH("'redirect': 0"), "TypeError"},
        {WITH("'headers': {'a': 'b'}"), "TypeError"},
        {WITH("'headers': [['a']]"), "TypeError"},
        {WITH("'headers': [['a', 1]]"), "TypeError"},
        {WITH("'headers': [['', 'b']]"), "not a header's name"},
        {WITH("'headers': [['Host ', 'b']]"), "not a header's name"},
        {WITH("'headers': [['a: b\\r\\nc', 'd']]"), "not a header's name"},
        {WITH("'headers': [['a', 'b\\nc: d']]"), "line break"},
        {WITH("'headers': [['a', 'b\\rc']]"), "line break"},
        {WITH("'headers': [['a', 'b\\u0000']]"), "control character"},
        {WITH("'headers': [['Transfer_Encoding', 'chunked']]"), "framed"},
        {WITH("'headers': [['UPGRADE', 'h2c']]"), "framed"},
        {WITH("'headers': [['X-Original-URL', '/admin']]"), "where it goes"},
        {WITH("'headers': [['X-HTTP-Method-Override', 'delete']]"), "DELETE http://h/ is not"},
        {WITH("'headers': [['X-HTTP-Method-Override', 'GET']]"), NULL},
    };
#undef WITH
    http_rules *rules = rules_of("{'allow': ['GET,POST http://h']}");
    http_access access = {.rules = (const http_rules *const[]){rules}, .rule_count = 1};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_verdict(&access, cases[i][0], cases[i][1]);
    ortet__http_rules_free(rules);
}

TEST(the_least_size_limit_holds) {
    http_rules *plain = rules_of("{'allow': []}");
    http_rules *strict =
        rules_of("{'allow': [], 'max_request_bytes': 0, 'max_response_bytes': 134217728}");
    http_access access = {.rules = (const http_rules *const[]){strict, plain}, .rule_count = 2};
    assert_int_equal(ortet__http_limits(&access).request_bytes, 0);
    assert_int_equal(ortet__http_limits(&access).response_bytes, 64 << 20);
    ortet__http_rules_free(plain);
    ortet__http_rules_free(strict);
}

/* ---- Secrets. */

#define SECRET(origin, header, value) (&(ortet_secret){sizeof(ortet_secret), origin, header, value})

static ortet_status credentials_of(http_credentials **out, const ortet_secret *const *secrets,
                                   size_t count, ortet_error *err) {
    ortet_grants_options options = {sizeof options, .secrets = secrets, .secret_count = count};
    return ortet__http_credentials_new(out, &options, NULL, err);
}

TEST(a_bad_secret_is_refused_and_not_repeated) {
    const ortet_secret *bad[] = {
        SECRET("hunter2", "A", "value"),
        SECRET(NULL, "A", "hunter2"),
        SECRET("https://me:hunter2@h", "A", "value"),
        SECRET("https://*.h", "A", "hunter2"),
        SECRET("https://h/v1", "A", "hunter2"),
        SECRET("https://h", "Bearer hunter2", "value"),
        SECRET("https://h", "Host", "hunter2"),
        SECRET("https://h", "A", "hunter2\r\nB: c"),
        SECRET("https://h", "A", NULL),
        SECRET("https://h", "A", "abc"),
        SECRET("https://H:443/", "KEY", "hunter2"),
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const ortet_secret *pair[] = {SECRET("https://h", "Key", "first"), bad[i]};
        http_credentials *credentials;
        ortet_error err;
        assert_int_equal(credentials_of(&credentials, pair, 2, &err), ORTET_INVALID);
        expect_within(err.message, "secrets[1]: ");
        assert_null(strstr(err.message, "hunter2"));
    }
}

TEST(a_secret_belongs_to_one_origin) {
    const ortet_secret *secret = SECRET("https://a.test", "Key", "\xef\xbb\xbfhunter2\r\n");
    http_credentials *credentials;
    assert_int_equal(credentials_of(&credentials, &secret, 1, NULL), ORTET_OK);
    static const char *const urls[] = {"https://A.test:443/x", "http://a.test:443/",
                                       "https://a.test:444/", "https://b.a.test/",
                                       "https://a.test.evil.test/"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        http_url url = url_of(urls[i]);
        buffer lines = {0};
        ortet__http_add_secrets(&lines, credentials, &url);
        assert_string_equal(buffer_span(&lines).data, i ? "" : "Key: hunter2");
        ortet__buffer_free(&lines);
        url_free(&url);
    }
    ortet__http_credentials_free(credentials);
}

TEST(echoes_are_masked_in_their_usual_spellings) {
    const ortet_secret *secrets[] = {
        SECRET("https://a.test", "Short", "k/y+"),
        SECRET("https://a.test", "Authorization", "Bearer k/y+z="),
        SECRET("https://a.test", "Cookie", "lang=en; id=\"12345678\""),
        SECRET("https://a.test", "Odd", "%25\\\\"),
    };
    static const char *const cases[][2] = {
        {"Bearer k/y+z=", "*************"},
        {"<k/y+z=k/y+z=>", "<************>"},
        {"kk/y+", "k****"},
        {"?t=Bearer+k%2Fy%2bz%3D&", "?t=*******************&"},
        {"\"k\\/y\\u002Bz=\"", "\"************\""},
        {"k&#x2F;y+z&#x3D;.", "****************."},
        {"en 12345678", "en ********"},
        {"%25\\\\ %2525%5C%5C", "***** ***********"},
        {"Bearer K/Y+Z= k/y k%2", "Bearer K/Y+Z= k/y k%2"},
    };
    http_credentials *credentials;
    assert_int_equal(credentials_of(&credentials, secrets, COUNT_OF(secrets), NULL), ORTET_OK);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer text = {0};
        buffer_add_text(&text, cases[i][0]);
        (void)ortet__http_mask(credentials, NULL, &text, 0);
        assert_string_equal(text.data, cases[i][1]);
        ortet__buffer_free(&text);
    }
    ortet__http_credentials_free(credentials);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_ranges_end_exactly_at_their_edges),
        cmocka_unit_test(only_global_ipv6_is_public),
        cmocka_unit_test(the_host_decides_what_may_be_dialled),
        cmocka_unit_test(urls_have_one_normal_form),
        cmocka_unit_test(ambiguous_urls_are_refused),
        cmocka_unit_test(a_url_is_limited_before_and_after_escaping),
        cmocka_unit_test(references_resolve_against_their_base),
        cmocka_unit_test(random_urls_settle_at_once_and_stay_within_their_pattern),
        cmocka_unit_test(patterns_match_each_part_by_itself),
        cmocka_unit_test(a_section_may_have_comments),
        cmocka_unit_test(a_bad_section_is_refused_with_its_place),
        cmocka_unit_test(rules_describe_themselves_in_normal_form),
        cmocka_unit_test(a_request_must_satisfy_every_policy),
        cmocka_unit_test(a_malformed_request_is_refused),
        cmocka_unit_test(the_least_size_limit_holds),
        cmocka_unit_test(a_bad_secret_is_refused_and_not_repeated),
        cmocka_unit_test(a_secret_belongs_to_one_origin),
        cmocka_unit_test(echoes_are_masked_in_their_usual_spellings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
