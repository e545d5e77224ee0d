"""Web servers, FTP servers and the Hugging Face Hub give the rows that the same files give on a disk."""

import contextlib
import hashlib
import http.server
import json
import os
import ssl
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

import feedline as fl
from feedline._settings import settings
from tests.support import isolation

pytest.importorskip("aiohttp")

NAMES = ["a b.txt", "a#.txt", "a%20.txt", "a&é.txt", "a.txt"]


def texts(dataset):
    return [row["text"] for row in dataset]


def ids(dataset):
    return [row["id"].item() for row in dataset]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("feedline._io.remote.requests._FIRST_PAUSE", 0.001)
    monkeypatch.setattr(settings, "remote_block_bytes", 32 << 10)


@pytest.fixture
def root(tmp_path):
    for name in *(f"one/{name}" for name in NAMES), "two/a.txt", ".hidden/a.txt":
        (path := tmp_path / "root/data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    fl.range(5000).write_tfrecord(tmp_path / "root/rows")
    return tmp_path / "root"


class Handler(http.server.SimpleHTTPRequestHandler):
    """Python's own server, which ignores ranges, unless the test has turned them on."""

    def answer(self):
        server, path = self.server, Path(self.translate_path(self.path))
        server.requests.append((self.command, self.path))
        fault = server.fault(self)
        if fault == "garbled":
            os.write(self.connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))  # A TLS record that is unsound.
        elif isinstance(fault, int):
            self.send_error(fault)
        elif server.ranges and path.is_file():
            self.send_range(path.read_bytes(), cut=fault == "cut")
        else:
            getattr(super(), f"do_{self.command}")()

    do_GET = do_HEAD = answer

    def send_range(self, content, cut=False):
        first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        body = content[int(first) : int(last or len(content)) + 1]
        self.send_response(206 if last else 200)
        self.send_header("Content-Length", len(body))
        if last:
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(content)}")
        if self.server.tags:
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.end_headers()
        if self.command == "GET":
            self.server.sent += self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *details):
        pass


@contextlib.contextmanager
def serving(root, handler=Handler, context=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: handler(*args, directory=root)) as server:
        server.requests, server.sent, server.ranges, server.tags, server.fault = [], 0, True, True, lambda _: None
        server.url = f"http{'s' * bool(context)}://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *args: None  # A client may hang up once it has its range.
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def web(root):
    with serving(root) as server:
        yield server


@pytest.mark.parametrize("ranges", [False, True])
def test_folders_and_patterns_on_a_web_server(ranges, web):
    web.ranges = ranges
    for name in "data/one", "data/one/", "data/one/*", "data/o*/*.txt":
        assert texts(fl.read_text(f"{web.url}/{name}")) == [f"one/{name}" for name in NAMES]
    assert texts(fl.read_text(f"{web.url}/**/a.txt")) == ["one/a.txt", "two/a.txt"]
    dataset = fl.read_tfrecord(f"{web.url}/rows")
    assert ids(dataset) == sorted(ids(dataset.shuffle(seed=0))) == list(range(5000))


def test_a_query_is_no_part_of_a_name(web, root):
    web.fault = lambda request: None if request.path.endswith("?token=a/b") else 403
    for name in "data/one", "data/one/", "data/o*/*.txt":
        assert texts(fl.read_text(f"{web.url}/{name}?token=a/b")) == [f"one/{name}" for name in NAMES]
    with pytest.raises(FileNotFoundError, match="does not exist"):
        fl.read_text(f"{web.url}/absent?token=a/b")
    web.sent = 0
    assert len(dataset := fl.read_tfrecord(f"{web.url}/rows?token=a/b")) == 5000
    assert web.sent < 1.5 * (root / "rows").stat().st_size
    assert ids(dataset.shuffle(seed=0)) == ids(fl.read_tfrecord(root / "rows").shuffle(seed=0))
    fl.range(10).write_mindrecord(root / "set/part", shards=2, header_size=1 << 14, page_size=1 << 15)
    for name in "set", "set/part0":
        assert ids(fl.read_mindrecord(f"{web.url}/{name}?token=a/b")) == list(range(10))
    os.remove(fl.range(9).write_tfrecord(root / "gap/part", shards=3)[1])
    with pytest.raises(fl.FeedlineError, match="missing"):
        fl.read_tfrecord(f"{web.url}/gap/part-*?token=a/b")


def test_an_index_page_links_to_more_than_its_files(web, root):
    links = "?C=N;O=D", "../", "/data/", "#top", "http://127.0.0.1:1/data/two/b.txt", "./a.txt", "/data/two/a.txt"
    (root / "data/two/index.html").write_text(page := "".join(f'<a href="{link}">x</a>' for link in links))
    assert texts(fl.read_text(f"{web.url}/data/two")) == ["two/a.txt"]
    assert texts(fl.read_text(f"{web.url}/data/two/index.html")) == [page]


def test_a_folder_that_is_served_without_a_redirect(root):
    class Direct(Handler):
        def send_head(self):
            self.path += "/" * (self.path == "/data/two")
            return super().send_head()

    with serving(root, Direct) as web:
        assert texts(fl.read_text(f"{web.url}/data/two")) == ["two/a.txt"]


@pytest.mark.parametrize("fault", [408, 429, 500, 503, "cut"])
def test_a_passing_failure_of_any_request_is_repeated(fault, web):
    failures = {}

    def thrice(request):
        key = request.command, request.path
        failures[key] = failures.get(key, 0) + 1
        return fault if failures[key] <= 3 else None

    web.fault = thrice
    assert texts(fl.read_text(f"{web.url}/data/*/a.txt")) == ["one/a.txt", "two/a.txt"]
    assert ids(fl.read_tfrecord(f"{web.url}/rows")) == list(range(5000))


@pytest.mark.parametrize(("status", "message"), [(401, "credentials"), (403, "credentials"), (503, "gave up")])
def test_a_lasting_failure_is_named_and_a_refusal_is_not_repeated(status, message, web):
    dataset = fl.read_tfrecord(f"{web.url}/rows")
    web.fault = lambda request: status if "two" in request.path or "rows" in request.path else None
    for use in lambda: fl.read_text(f"{web.url}/data/*/a.txt"), lambda: list(dataset.skip_errors()):
        web.requests.clear()
        with pytest.raises(fl.FeedlineError, match=message):
            use()
        assert status == 503 or sum("two" in path or "rows" in path for _, path in web.requests) <= 4


@pytest.mark.parametrize("tags", [False, True])
def test_a_file_replaced_on_a_web_server(tags, web, root, tune):
    tune(threads=1, block_rows=10, remote_block_bytes=4 << 10)
    web.tags = tags
    (root / "lines").write_text("old\n" * 500_000)
    rows = iter(dataset := fl.read_text(f"{web.url}/lines"))
    tune(threads=1, block_rows=10, remote_block_bytes=128 << 10)
    next(rows)
    (root / "lines").write_text("new\n" * 500_000)
    with pytest.raises(fl.FeedlineError, match="changed while"):
        list(rows)
    assert texts(dataset.take(1)) == ["new"]


def test_a_broken_tls_record_is_repeated_and_an_unknown_certificate_is_not(root, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serving(root, context=context) as server:
        with pytest.raises(fl.FeedlineError, match="SSL_CERT_FILE"):
            fl.read_tfrecord(f"{server.url}/rows")
        faults = iter(["garbled"] * 4)
        server.fault = lambda request: next(faults, None) if request.command == "GET" else None
        assert run(f"print(len(fl.read_tfrecord('{server.url}/rows')))", SSL_CERT_FILE=str(certificate)) == "5000"


def run(program, **environment):
    command = [sys.executable, "-c", f"import feedline as fl\n{program}"]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning", "ignore:write permissions")
def test_a_store_whose_urls_name_a_host(root):
    servers = pytest.importorskip("pyftpdlib.servers")
    from pyftpdlib import authorizers, handlers

    busy, logins = iter([True, True]), []

    class Busy(handlers.FTPHandler):
        authorizer, auth_failed_timeout = authorizers.DummyAuthorizer(), 0.001

        def on_login_failed(self, *details):
            logins.append(details)

        def ftp_MLSD(self, path):
            is_busy = path.endswith("two") and next(busy, False)
            return self.respond("450 Try again.") if is_busy else super().ftp_MLSD(path)

    Busy.authorizer.add_user("dummy", "dummy", str(root))
    server, stop = servers.FTPServer(("127.0.0.1", 0), Busy), threading.Event()

    def serve():
        while not stop.is_set():
            server.serve_forever(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    try:
        url = f"ftp://dummy:dummy@127.0.0.1:{server.address[1]}"
        assert texts(fl.read_text(f"{url}/data/*/a.txt")) == ["one/a.txt", "two/a.txt"]
        assert texts(fl.read_text(f"{url}/data/two")) == ["two/a.txt"]
        assert ids(fl.read_tfrecord(f"{url}/r*")) == list(range(5000))
        with pytest.raises(fl.FeedlineError, match="access was refused"):
            fl.read_text(url.replace(":dummy", ":wrong") + "/rows")
        assert len(logins) <= 1
    finally:
        stop.set()
        thread.join()


class Hub(Handler):
    """A repository of one file, whose version is its git blob id."""

    def answer(self):
        content, path = Path(self.directory, "rows.txt").read_bytes(), unquote(urlsplit(self.path).path)
        if "/resolve/" in path:
            return self.send_range(content)
        entry = {"type": "file", "path": "rows.txt", "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
        if "/tree/" in path and not path.endswith("/main"):
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            return self.end_headers()
        return self.send_range(json.dumps([entry] if "/tree/" in path else {"id": "me/data"}).encode())

    do_GET = do_HEAD = answer


def test_the_hub_has_versions(tmp_path):
    pytest.importorskip("huggingface_hub")
    (path := tmp_path / "rows.txt").write_text("same\n" * 100_000 + "old")
    with serving(tmp_path, Hub) as hub:
        environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "dummy"}
        environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        read = "print(list(fl.read_text('hf://datasets/me/data/*.txt'))[-1]['text'])\n"
        commit = f"open({str(path)!r}, 'w').write('same\\n' * 100_000 + 'new')\n"
        assert run(read + commit + read, **environment).split() == ["old", "new"]
        hub.sent = 0
        assert run(read, **environment) == "new"
        assert hub.sent < 10_000


isolation.isolate(globals())
