/* Sockets. An input's first byte says what the rest is: a guest's calls, of four bytes each; a
 * snapshot file that holds sockets; or what a server in the sandbox answers. */
#include "base/value.h"
#include "http/exchange.h"
#include "relay.h"
#include "socket_abi.h"
#include "stored.h"

enum { CALLS = 'c', STORED = 's', RESPONSE = 'r' };
enum { FIRST_FD = 4, FDS = 10, MOST_BYTES = 70000, MEMORY = 256 << 10, BODY_ROOM = 1 << 16 };

static ortet_runtime *runtime;
static buffer http_message;

#define BYTES(text) {text, sizeof(text) - 1}

static const ortet_span addresses[] = {BYTES("\2\0\0\120\177\0\0\1........"),
                                       BYTES("\2\0\0\0\0\0\0\0........"),
                                       BYTES("\1\0/tmp/s"),
                                       BYTES("\1\0\0abstract"),
                                       BYTES("\12\0\0\120....\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0...."),
                                       BYTES("\2\0\0\120\0\0\0\1........"),
                                       BYTES("\1\0"),
                                       {"", 0}};

/* Letters and digits, so that the seeds can be read. */
static uint64_t digit(char letter) {
    return (uint8_t)(letter - '0');
}

static uint64_t descriptor(char letter) {
    return FIRST_FD + digit(letter) % FDS;
}

static uint64_t message_for(script *plan, uint64_t room, const char *call, bool receives) {
    static const uint32_t sizes[] = {0, 1, 5, 300, 4096, MOST_BYTES};
    ortet_span to = addresses[digit(call[3]) % COUNT_OF(addresses)];
    int32_t passed[] = {(int32_t)descriptor(call[3]), (int32_t)descriptor(call[2])};
    ortet_message message = {
        .data = (uint32_t)room,
        .data_size = sizes[digit(call[2]) % COUNT_OF(sizes)],
        .address =
            (uint32_t)(receives ? relay_room(plan, ORTET_ADDRESS_MAX) : relay_data(plan, to)),
        .address_size = receives ? ORTET_ADDRESS_MAX : (uint32_t)to.length,
        .descriptors = (uint32_t)relay_data(plan, (ortet_span){(char *)passed, sizeof passed}),
        .descriptor_count = call[0] == 'P' ? COUNT_OF(passed) : receives};
    return relay_data(plan, (ortet_span){(char *)&message, sizeof message});
}

/* No socket blocks. False for a letter that names no call. */
static bool add_call(script *plan, uint64_t room, const char *call) {
    static const uint64_t families[] = {ORTET_AF_UNIX, ORTET_AF_INET, ORTET_AF_INET6};
    static const uint64_t options[] = {2, 4, 7, 8, 13, 15};
    uint64_t fd = descriptor(call[1]), family = families[digit(call[1]) % COUNT_OF(families)];
    uint64_t type = digit(call[2]) % 6 | ORTET_OPEN_NONBLOCK;
    uint64_t option = options[digit(call[2]) % COUNT_OF(options)];
    ortet_span address = addresses[digit(call[2]) % COUNT_OF(addresses)];
    if (call[0] == 'n')
        RELAY(plan, "socket", family, type, 0);
    else if (call[0] == 'p')
        RELAY(plan, "socket_pair", family, type, 0, room);
    else if (call[0] == 'b' || call[0] == 'c')
        RELAY(plan, call[0] == 'b' ? "socket_bind" : "socket_connect", fd,
              relay_data(plan, address), address.length);
    else if (call[0] == 'l' || call[0] == 'x')
        RELAY(plan, call[0] == 'l' ? "socket_listen" : "fd_close", fd);
    else if (call[0] == 'a')
        RELAY(plan, "socket_accept", fd, ORTET_OPEN_NONBLOCK | ORTET_MSG_DONTWAIT);
    else if (call[0] == 'd')
        RELAY(plan, "socket_shutdown", fd, digit(call[2]) % 4);
    else if (call[0] == 'o')
        RELAY(plan, "socket_set_option", fd, 1, option, digit(call[3]));
    else if (call[0] == 'g')
        RELAY(plan, "socket_option", fd, 1, option);
    else if (call[0] == 'N')
        RELAY(plan, "socket_name", fd, digit(call[2]) % 2, room, digit(call[3]));
    else if (call[0] == 's' || call[0] == 'P')
        RELAY(plan, "socket_send", fd, message_for(plan, room, call, false), ORTET_MSG_DONTWAIT);
    else if (call[0] == 'r')
        RELAY(plan, "socket_receive", fd, message_for(plan, room, call, true),
              ORTET_MSG_DONTWAIT | digit(call[3]) % 4);
    else if (call[0] == 'h')
        RELAY(plan, "http_begin", relay_data(plan, buffer_span(&http_message)),
              http_message.length);
    else if (call[0] == 'f')
        RELAY(plan, "http_finish", fd, relay_data(plan, buffer_span(&http_message)),
              http_message.length, room, digit(call[2]) << 4);
    else
        return false;
    return true;
}

static ortet_result *make_calls(bool *is_whole, ortet_sandbox *box, ortet_span calls) {
    script plan = {0};
    uint64_t room = relay_room(&plan, MOST_BYTES);
    for (size_t at = 0; at + 4 <= calls.length && plan.count < MOST_RELAYED; at += 4)
        *is_whole &= add_call(&plan, room, calls.data + at);
    return relay_run(box, &plan);
}

/* Between them they leave each kind of socket, with data and descriptors on their way. */
static const char *const programs[] = {
    "n11.b00.l0..n11.c10.n11.c20.s157s137a0..r320r342d11.N319h...f4..x0..g11.",
    "p01.s057s127P021P120r130x0..p05.s027s037r310o232s257s257",
    "n01.b02.l0..n01.c12.s137P130n02.b23.n02.s323s333c33.r212x2..s337",
    "n22.b04.n12.s130s150c10.s107r030x0..s117g11.n11.o241c25.c21.d22."};

static const char use_all[] = "r050r151r252r350r450a0..a1..s037s137s237s337s437f1..f4..d02.d12."
                              "N019N119n11.c50.x0..x1..r250x2..x3..x4..x5..";

static const char *const responses[] = {
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nA: b\r\n c\r\n\r\nhi",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n"
    "2;x\r\nhi\r\n0\r\nT: v\r\n\r\n",
    "HTTP/1.0 302 Found\nLocation: /next?a#b\n\nto the end"};

static ortet_sandbox *small_sandbox(void) {
    return new_sandbox(runtime, OPTIONS(.limits = LIMITS(.memory = MEMORY, .output = 1 << 20)));
}

static void add_text(char kind, const char *text) {
    buffer seed = {0};
    buffer_add_u8(&seed, (uint8_t)kind);
    add_group(&seed, kind, ortet_text(text));
    add_seed(&seed);
}

void fuzz_set_up(void) {
    runtime = relay_runtime();
    ortet_value *request =
        json("{'method':'POST','url':'http://localhost/a','headers':[['a','b']]}");
    OK(ortet__wire_value(&http_message, request, "the request", ERR));
    ortet_value_free(request);
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        add_text(CALLS, programs[i]);
        ortet_sandbox *box = small_sandbox();
        ortet_result_free(make_calls(&(bool){true}, box, ortet_text(programs[i])));
        ortet_buffer file = bytes_of(box, NULL);
        assert_non_null(memmem(file.data, file.length, "SOCK", 4));
        buffer seed = {0};
        buffer_add_u8(&seed, STORED);
        add_sections(&seed, span_of(file));
        add_seed(&seed);
        ortet_buffer_free(&file);
        ortet_sandbox_free(box);
    }
    for (size_t i = 0; i < COUNT_OF(responses); i++)
        add_text(RESPONSE, responses[i]);
}

/* A fork, and a copy that has been through a file, go on just as the sandbox does. Frees it. */
static void check_copies(ortet_sandbox *box) {
    ortet_buffer file = bytes_of(box, NULL);
    ortet_snapshot *again = loaded(runtime, span_of(file), LOADING(.embedded_guests = true));
    ortet_sandbox *copies[2] = {NULL};
    OK(ortet_sandbox_fork(&copies[0], box, NULL, ERR));
    OK(ortet_snapshot_fork(&copies[1], again, NULL, ERR));
    assert_same_state(take_hash(again), take_hash(snapshot_of(box)));
    ortet_result *wanted = make_calls(&(bool){true}, box, ortet_text(use_all));
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        ortet_result *got = make_calls(&(bool){true}, copies[i], ortet_text(use_all));
        assert_true(!got->ok || !wanted->ok || !ortet__span_compare(got->out, wanted->out));
        ortet_result_free(got);
        ortet_sandbox_free(copies[i]);
    }
    assert_saves(box, runtime);
    ortet_result_free(wanted);
    ortet_sandbox_free(box);
    ortet_buffer_free(&file);
}

static bool fuzz_calls(ortet_span calls) {
    bool is_whole = true;
    ortet_sandbox *box = small_sandbox();
    ortet_result_free(make_calls(&is_whole, box, calls));
    check_copies(box);
    return is_whole;
}

static bool fuzz_file(buffer *file) {
    ortet_load_options options = loading();
    ortet_snapshot *snapshot = NULL;
    ortet_sandbox *box = NULL;
    if (file->length >= SNAPSHOT_HEADER + 8)
        reseal_snapshot(file->data, file->length);
    if (!tolerate(ortet_snapshot_from_bytes(&snapshot, runtime, buffer_span(file), &options, ERR)))
        return false;
    if (tolerate(ortet_snapshot_fork(&box, snapshot, NULL, ERR)))
        check_copies(box);
    ortet_snapshot_free(snapshot);
    return true;
}

/* Once the server has closed there is an answer, which is well formed. */
static bool fuzz_response(ortet_span received) {
    ortet_value *request = NULL, *answer = NULL;
    buffer early = {0}, last = {0};
    OK(ortet__wire_read(&request, buffer_span(&http_message), ERR));
    uint32_t parsed = 0;
    ortet_span half = {received.data, received.length / 2};
    (void)ortet__exchange_answer(&early, request, half, &parsed, false, BODY_ROOM);
    ortet__buffer_cut(&early, 0);
    bool was_whole = ortet__exchange_answer(&early, request, received, &parsed, false, BODY_ROOM);
    assert_true(ortet__exchange_answer(&last, request, received, &(uint32_t){0}, true, BODY_ROOM));
    assert_true(!was_whole || !ortet__span_compare(buffer_span(&early), buffer_span(&last)));
    OK(ortet__wire_read(&answer, buffer_span(&last), ERR));
    const ortet_value *body = ortet_value_get(ortet_value_get(answer, "value"), "body");
    assert_true(!body || body->length <= BODY_ROOM);
    bool is_good = !ortet_value_get(answer, "error");
    ortet_value_free(answer);
    ortet_value_free(request);
    ortet__buffer_free(&early);
    ortet__buffer_free(&last);
    return is_good;
}

static void frame_plain(buffer *out, char kind, ortet_span body, size_t children) {
    (void)kind, (void)children;
    ortet__buffer_add(out, body.data, body.length);
}

bool fuzz_one(ortet_span input) {
    reader in = reader_of(input);
    uint8_t kind = reader_u8(&in);
    buffer rest = unfold(reader_take(&in, in.left), kind == STORED ? frame_stored : frame_plain);
    bool accepted = kind == STORED
                        ? fuzz_file(&rest)
                        : (kind == CALLS ? fuzz_calls : fuzz_response)(buffer_span(&rest));
    ortet__buffer_free(&rest);
    return accepted;
}
