"""A loopback HTTP server that records the bytes it gets, and sends just the bytes it is told to."""

import contextlib
import queue
import socket
import socketserver
import ssl
import threading
from dataclasses import dataclass

from support import PATIENCE, run


@dataclass
class Request:
    head: bytes
    body: bytes = b""

    def __post_init__(self):
        first, *lines = self.head.decode("latin-1").split("\r\n")[:-2]
        self.method, self.target, _ = first.split(" ")
        self.headers = [(n.lower(), v.strip()) for n, _, v in (x.partition(":") for x in lines)]

    def values(self, name):
        return [value for each, value in self.headers if each == name]


def response(body=b"", status="200 OK", headers=()):
    lines = [f"HTTP/1.1 {status}", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def redirect(location, status=302):
    return response(b"moved", f"{status} Moved", [f"Location: {location}"])


def make_certificate(folder, names):
    """A self-signed certificate and its key, as two files."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2".split()
    subject = ["-subj", "/CN=Ortet test", "-addext", f"subjectAltName={names}"]
    run([*command, *subject, "-keyout", key, "-out", certificate])
    return certificate, key


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        mock, peer = self.server, self.request
        with contextlib.suppress(OSError):
            if mock.tls:
                peer = mock.tls.wrap_socket(peer, server_side=True)
            with peer, peer.makefile("rb") as stream:
                while self.serve_one(mock, peer, stream):
                    pass
        mock.hang_ups.put(None)

    def serve_one(self, mock, peer, stream):
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (line := stream.readline()):
                return False
            head += line
        request = Request(head)
        request.body = stream.read(int(*request.values("content-length") or "0"))
        mock.requests.append(request)
        mock.arrivals.put(request)
        reply = mock.routes.get(request.target.partition("?")[0], response(b"hello"))
        reply = reply(request) if callable(reply) else reply
        for piece in [reply] if isinstance(reply, bytes) else reply:
            if piece is None:
                return False
            peer.sendall(piece)
        return True


class Mock(socketserver.ThreadingTCPServer):
    """`routes` maps a path to a reply, or to a function from the request to one. A reply is bytes
    or pieces of bytes, among which None hangs up. So an empty reply stalls."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, certificate=None, address=("127.0.0.1", 0)):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Connection)
        self.tls = None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*certificate)
        self.routes, self.requests, self.connections = {}, [], 0
        self.arrivals, self.hang_ups = queue.SimpleQueue(), queue.SimpleQueue()
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def saw_no_connection(self):
        """Connections are accepted in order, so one of our own flushes out any before it."""
        with socket.create_connection(self.server_address[:2], PATIENCE) as peer:
            peer.sendall(b"GET / HTTP/1.1\r\n\r\n")
            assert peer.recv(1)
        return self.connections == 1
