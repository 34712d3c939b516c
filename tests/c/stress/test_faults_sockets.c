/* Sweeps of faults over sockets, and over HTTP to servers in the sandbox. */
#include "base/value.h"
#include "sweep.h"

static const char *js = TEST_GUESTS "/js", *python = TEST_GUESTS "/python";

static void sockets_in_forks_and_files(ortet_runtime *runtime) {
    ortet_sandbox *box = new_sandbox(runtime, NULL), *child = NULL, *copy = NULL;
    ortet_snapshot *saved = NULL, *stored = NULL;
    ortet_buffer bytes;
    try_code(box, "python",
             "from socket import *\n"
             "a, b = socketpair(); named = socket(AF_UNIX, SOCK_DGRAM); named.bind('/tmp/s')\n"
             "server = create_server(('', 80)); client = create_connection(('localhost', 80))\n"
             "client.send(b'one'); client.send(bytes(99)); named.sendto(b'two', '/tmp/s')\n"
             "send_fds(a, [b'x'], [server.detach()])",
             "1");
    TRY(ortet_sandbox_fork(&child, box, NULL, ERR));
    TRY(ortet_sandbox_snapshot(&saved, child, ERR));
    TRY(ortet_snapshot_to_bytes(&bytes, saved, NULL, ERR));
    TRY(ortet_snapshot_from_bytes(&stored, runtime, span_of(bytes), NULL, ERR));
    TRY(ortet_snapshot_fork(&copy, stored, NULL, ERR));
    try_code(copy, "python",
             "served = socket(fileno=recv_fds(b, 1, 1)[1][0]).accept()[0]\n"
             "served.recv(3), len(served.recv(90)), named.recv(9)",
             "(b'one', 90, b'two')");
    ortet_buffer_free(&bytes);
    ortet_snapshot_free(saved);
    ortet_snapshot_free(stored);
    DO(ortet_sandbox_free(copy));
    DO(ortet_sandbox_free(child));
    DO(ortet_sandbox_free(box));
}

/* A fault must not lose the server, so it starts before there are any. */
static void requests_to_a_server(ortet_runtime *runtime) {
    static const char server[] = "import socket\n"
                                 "server = socket.create_server(('', 80))\n"
                                 "while True:\n"
                                 "    with server.accept()[0] as peer:\n"
                                 "        moves = b'/old' in peer.recv(999)\n"
                                 "        peer.send(b'HTTP/1.0 302\\nLocation: /\\n\\n' if moves "
                                 "else b'HTTP/1.0 200\\n\\nhi')";
    ortet_sandbox *box = new_sandbox(runtime, NULL);
    OK(ortet_files_write(ortet_sandbox_files(box), "server.py", ortet_text(server), ERR));
    assert_runs(box, "python",
                "from subprocess import *\n"
                "child = Popen(['python', 'server.py'], stdout=DEVNULL, stderr=DEVNULL)",
                NULL);
    ortet_value *http = json("{'method':'GET','url':'http://localhost/','headers':[['a','b']]}");
    ortet_result *result = try_request(box, REQUEST(NULL, "", .http = http));
    assert_true(span_equals(value_span(ortet_value_get(result->value, "body")), "hi"));
    try_code(box, "js", "await (await fetch('http://localhost/old')).text()", "'hi'");
    ortet_result_free(result);
    ortet_value_free(http);
    DO(ortet_sandbox_free(box));
}

SWEEP(sockets_in_forks_and_files, python)
SWEEP(requests_to_a_server, python, js)

int main(void) {
    (void)js;
    prepare_sweeps();
    const struct CMUnitTest tests[] = {cmocka_unit_test(faults_in_sockets_in_forks_and_files),
                                       cmocka_unit_test(faults_in_requests_to_a_server)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
