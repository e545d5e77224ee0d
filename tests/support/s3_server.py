"""moto's S3 server on loopback, behind a proxy that counts requests and breaks them on demand."""

import contextlib
import http.client
import http.server
import logging
import re
import socket
import threading
from typing import NamedTuple

from tests.support import isolation

_REFUSAL = b"<Error><Code>InvalidAccessKeyId</Code><Message>No such key id.</Message></Error>"


class Request(NamedTuple):
    method: str
    path: str
    range: tuple[int, int] | None
    signature: str
    """What signs its URL, which `path` leaves out."""


class Proxy(http.server.ThreadingHTTPServer):
    """`fault` gives for a request None, "drop" (no reply), "cut" (half the body), "short", "busy" or "refuse"."""

    request_queue_size = 64

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.url = upstream, f"http://127.0.0.1:{self.server_port}"
        self.finished = set()
        self.reset()

    def reset(self):
        self.requests, self.fault = [], lambda request: None

    def ranges(self, name=""):
        return [each.range for each in self.requests if each.range and each.path.endswith(name)]

    def downloaded(self):
        return sum(stop - start for start, stop in self.ranges())


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        first, _, last = headers.get("Range", "").removeprefix("bytes=").partition("-")
        path, _, signature = re.sub(r"[?&](?=X-Amz-Algorithm)", "\n", self.path).partition("\n")
        request = Request(self.command, path, (int(first), int(last) + 1) if last else None, signature)
        fault = None
        if self.path.split("/")[1] not in self.server.finished:
            self.server.requests.append(request)
            fault = self.server.fault(request)
        if fault == "drop":
            self.close_connection = True
        elif fault in ("refuse", "busy"):
            content = _REFUSAL if fault == "refuse" else b"<Error><Code>SlowDown</Code></Error>"
            self.reply(403 if fault == "refuse" else 503, [("Content-Length", len(content))], content)
        else:
            if fault == "short":
                headers["Range"] = f"bytes={first}-{(int(first) + int(last)) // 2}"
            with contextlib.closing(http.client.HTTPConnection(*self.server.upstream)) as upstream:
                upstream.request(self.command, self.path, body, headers)
                answer = upstream.getresponse()
                content = answer.read()
            self.reply(answer.status, answer.getheaders(), content[: len(content) // 2] if fault == "cut" else content)
            if fault == "cut":
                self.connection.shutdown(socket.SHUT_WR)
                self.close_connection = True

    def reply(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *details):
        pass


@contextlib.contextmanager
def serving():
    """Gives the proxy, and a boto client that goes round it."""
    # Elsewhere botocore would look for real credentials, at the metadata address too.
    assert isolation.inside(), "define this test above its module's call of isolation.isolate"
    import botocore.session
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    port = server.get_host_and_port()[1]
    with Proxy(("127.0.0.1", port)) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy, botocore.session.Session().create_client("s3", endpoint_url=f"http://127.0.0.1:{port}")
        finally:
            proxy.shutdown()
            server.stop()
