/* A registry's page, in each format that the host reads links from. */
#include "harness.h"
#include "http/private.h"

static registry *granted;

void fuzz_set_up(void) {
    static const char *const pages[] = {
        "<base href=/in/><A x='>' href=\"../a-1.whl?b=1&amp;c=&#x32;#d\"><a href=//files.test/e>",
        "{\"files\": [{\"url\": \"https://files.test/a%2B1.whl\"}]}",
        "{\"dist\": {\"tarball\": \"/a\"}, \"versions\": {\"1\": {\"dist\": {\"tarball\": "
        "\"/b\"}}}}"};
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        buffer seed = {0};
        buffer_add_text(&seed, pages[i]);
        add_seed(&seed);
    }
    const ortet_value pairs[] = {ortet_string("pypi"), ortet_string("https://index.test/simple"),
                                 ortet_string("npm"), ortet_string("https://index.test/npm")};
    const ortet_grants_options options = {
        .size = sizeof options, .registries = &(ortet_value){ORTET_MAP, 2, {.items = pairs}}};
    OK(ortet__registries_new(&granted, &options, ERR));
}

static bool passes(const http_access *access, const char *text) {
    http_url url;
    assert_null(ortet__url_parse(&url, ortet_text(text), NULL));
    bool has_pass = ortet__registry_pass(access, &url).from;
    url_free(&url);
    return has_pass;
}

bool fuzz_one(ortet_span input) {
    static const char *const pages[] = {"https://index.test/simple/a/", "https://index.test/npm/a"};
    static const char *const types[] = {"text/html", "application/json"};
    registry_links links = {0};
    const http_access access = {.registries = granted, .links = &links};
    buffer body = {0};
    ortet__buffer_add(&body, input.data, input.length);
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        http_url url;
        assert_null(ortet__url_parse(&url, ortet_text(pages[i]), NULL));
        const http_request request = {&access, .url = url,
                                      .pass = ortet__registry_pass(&access, &url)};
        for (size_t j = 0; j < COUNT_OF(types); j++)
            assert_true(
                ortet__registry_note_page(&request, ortet_text(types[j]), buffer_span(&body)));
        /* Whatever it says, a public page leads to no private address. */
        assert_true(ortet__registry_note_redirect(&request, ortet_text("http://127.0.0.1/")));
        assert_false(passes(&access, "http://127.0.0.1/"));
        url_free(&url);
    }
    bool has_links = links.count;
    ortet__registry_links_clear(&links);
    ortet__buffer_free(&body);
    return has_links;
}
