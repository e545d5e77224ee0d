"""SeaweedFS as an S3 server on loopback, behind a relay that delays and counts requests. It needs Linux."""

import contextlib
import fcntl
import json
import os
import re
import socket
import socketserver
import subprocess
import threading
import time
from pathlib import Path

from workloads import HOME

WEED = HOME / "stores" / "bin" / "weed"
# SeaweedFS names Unix sockets in /tmp after its ports, and no namespace hides those. So its usual ports are avoided.
_PORTS = {part: 12_000 + os.getpid() % 1000 * 4 + n for n, part in enumerate(["master", "volume", "filer", "s3"])}
DIRECT = ("127.0.0.1", _PORTS["s3"])
BUCKET = "bench"
_PIPE_BYTES = 1 << 20


def install():
    if not WEED.exists():
        subprocess.run(
            ["micromamba", "create", "-y", "-p", HOME / "stores", "-c", "conda-forge", "seaweedfs"], check=True
        )


class Relay(socketserver.ThreadingTCPServer):
    """For requests without a body. Replies go through the kernel alone, so it takes little of the machine."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, delay, link):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url, self.delay = f"http://127.0.0.1:{self.server_address[1]}", delay
        self._link, self._free_at, self._lock = link, 0, threading.Lock()
        self.reset()

    def reset(self):
        self.ranges, self.replies = [], []
        """The bytes that each request asks for, or 0; and all that came back, headers included."""

    def carry(self, size):
        """Count bytes of a reply, and wait for their turn on a link of so many MB/s."""
        self.replies.append(size)
        if self._link:
            with self._lock:
                self._free_at = due = max(self._free_at, time.monotonic()) + size / self._link / 1e6
            time.sleep(max(due - time.monotonic(), 0))


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with socket.create_connection(DIRECT) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            (replies := threading.Thread(target=self.pass_replies, args=[upstream], daemon=True)).start()
            with contextlib.suppress(OSError):
                while head := b"".join(iter(lambda: self.rfile.readline().lstrip(b"\r\n"), b"")):
                    wanted = re.search(rb"(?im)^range: bytes=(\d+)-(\d+)", head)
                    self.server.ranges.append(int(wanted[2]) + 1 - int(wanted[1]) if wanted else 0)
                    time.sleep(self.server.delay)
                    upstream.sendall(head + b"\r\n")
            with contextlib.suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
            replies.join()

    def pass_replies(self, upstream):
        out, into = os.pipe()
        with contextlib.suppress(OSError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        with contextlib.suppress(OSError):
            while left := os.splice(upstream.fileno(), into, _PIPE_BYTES):
                self.server.carry(left)
                while left:
                    left -= os.splice(out, self.connection.fileno(), left)
            self.connection.shutdown(socket.SHUT_RDWR)
        os.close(out)
        os.close(into)


@contextlib.contextmanager
def serving(folder, delay, link=None):
    """Gives the relay, and a boto client that goes round it."""
    import botocore.config
    import botocore.exceptions
    import botocore.session

    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    user = {"name": "bench", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    folder.mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        WEED,
        "-logtostderr",
        "server",
        f"-dir={folder}",
        f"-ip={DIRECT[0]}",
        f"-ip.bind={DIRECT[0]}",
        "-master.telemetry=false",
    ]
    command += ["-s3", f"-s3.config={folder}/s3.json", "-s3.port.iceberg=0", "-volume.max=32"]
    command += [f"-{each}.localSocket={folder}/{each}.sock" for each in ("s3", "filer")]
    command += [f"-{part}.port={port}" for part, port in _PORTS.items()]
    options = {
        "endpoint_url": "http://{}:{}".format(*DIRECT),
        "config": botocore.config.Config(signature_version="s3v4"),
    }
    client = botocore.session.Session().create_client("s3", **options)
    with open(folder / "log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=folder) as server:
        try:
            for _ in range(120):
                time.sleep(0.5)
                with contextlib.suppress(botocore.exceptions.EndpointConnectionError):
                    client.create_bucket(Bucket=BUCKET)
                    break
            else:
                raise RuntimeError(f"SeaweedFS did not start:\n{(folder / 'log').read_text()}")
            with Relay(delay, link) as relay:
                threading.Thread(target=relay.serve_forever, daemon=True).start()
                yield relay, client
                relay.shutdown()
        finally:
            server.kill()
            for part, port in _PORTS.items():
                Path(f"/tmp/seaweedfs-{part}-grpc-{port + 10_000}.sock").unlink(missing_ok=True)
