"""A proxy on loopback in front of the tests' S3 server, which spoils chosen requests."""

import re
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

REQUEST = re.compile(rb"(GET|PUT|HEAD|DELETE|POST) (/\S*) HTTP/1\.1\r\n")
REFUSALS = {"throttle": (503, "SlowDown"), "expired": (400, "ExpiredToken"), "trailer": (403, "SignatureDoesNotMatch")}
PASSED = 2000  # bytes of a transfer that go through before it is spoilt


class _Connection(socketserver.BaseRequestHandler):
    fate, answered = None, 0

    def handle(self):
        with socket.create_connection(self.server.upstream) as self.upstream, suppress(OSError):
            threading.Thread(target=self.pass_answers, daemon=True).start()
            try:
                self.pass_requests()
            finally:
                self.hang_up()

    def hang_up(self):
        for each in (self.request, self.upstream):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def pass_requests(self):
        while data := self.request.recv(2**20):
            if asked := REQUEST.match(data):
                self.fate, self.answered = self.server.fate(asked[1].decode(), asked[2].decode()), 0
                if b"x-amz-trailer" in data.lower():  # as Google's S3 interface and several others do
                    self.fate = "trailer"
            if self.fate == "drop":
                return
            if self.fate in REFUSALS:
                status, code = REFUSALS[self.fate]
                body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>"
                head = f"HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
                self.request.sendall((head + body).encode())
                return
            if self.fate == "spoil upload" and not asked:
                data, self.fate = data[:-1] + bytes([data[-1] ^ 1]), None
            if (self.fate == "cut upload" or callable(self.fate)) and not asked:
                self.upstream.sendall(data[: len(data) // 2])
                return callable(self.fate) and self.fate()
            self.upstream.sendall(data)

    def pass_answers(self):
        with suppress(OSError):
            while data := bytearray(self.upstream.recv(2**20)):
                self.answered += len(data)
                if self.fate == "lose answer" and b" 100 " not in data[:20]:
                    break
                if self.fate == "cut download" and self.answered > PASSED:
                    self.request.sendall(data[:-100])
                    break
                if self.fate == "flip a bit" and self.answered > PASSED:
                    data[-100] ^= 1
                    self.fate = None
                self.request.sendall(data)
        self.hang_up()


@contextmanager
def faulty_proxy(endpoint, tls=None):
    """Set the server's `fate(method, path)` to return a fault's name, or a function to call in mid-upload."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Connection) as server:
        server.daemon_threads, server.fate = True, lambda method, path: None
        server.upstream = "127.0.0.1", int(endpoint.rpartition(":")[2])
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
