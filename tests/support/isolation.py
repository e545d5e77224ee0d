"""Runs a test module in a network namespace that has only loopback, with dummy credentials.

End the module with `isolation.isolate(globals())`. An ordinary run then sees one test, which runs the module's own
tests inside the namespace, or skips where none can be made. `python tests/support/isolation.py COMMAND...` runs any
command there, such as `python -m pytest tests/io/test_object_stores.py -k shuffle`.
"""

import contextlib
import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys

import pytest

_MARK = "FEEDLINE_TEST_ISOLATED"
_NO_NAMESPACE = 77
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_ENVIRONMENT = {
    _MARK: "1",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "FSSPEC_CONFIG_DIR": os.path.join(os.devnull, "none"),
    "RAY_USAGE_STATS_ENABLED": "0",
}


def inside():
    return _MARK in os.environ and [name for _, name in socket.if_nameindex()] == ["lo"]


def isolate(namespace, timeout=300):
    """Outside the namespace, replace a module's tests with one that runs them inside it."""
    if inside():
        return
    for name in [name for name in namespace if name.startswith(("test_", "Test"))]:
        del namespace[name]

    @pytest.mark.timeout(timeout)
    def test_on_loopback_only():
        tests = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", namespace["__file__"]]
        with subprocess.Popen([sys.executable, __file__, *tests], start_new_session=True) as process:
            try:
                status = process.wait()
            finally:
                # Whatever the tests started and left behind is in their process group.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if status == _NO_NAMESPACE:
            pytest.skip("no network namespace can be made here")
        assert status == 0, "tests failed inside the namespace; see the captured output"

    namespace["test_on_loopback_only"] = test_on_loopback_only


def _enter(command):
    outside = ("AWS_", "FSSPEC_", "GOOGLE_", "RAY_ADDRESS")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(outside) and not k.lower().endswith("_proxy")}
    unshare = ["unshare", "--net"] + ([] if os.geteuid() == 0 else ["--map-root-user"])
    with contextlib.suppress(FileNotFoundError):
        if subprocess.run([*unshare, "true"], check=False).returncode == 0:
            os.execvpe("unshare", [*unshare, sys.executable, __file__, "--entered", *command], kept | _ENVIRONMENT)
    sys.exit(_NO_NAMESPACE)


def _run(command):
    if not inside():
        sys.exit(_NO_NAMESPACE)
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    os.execvp(command[0], command)


if __name__ == "__main__":
    _run(sys.argv[2:]) if sys.argv[1] == "--entered" else _enter(sys.argv[1:])
