"""Runs Python with the runtime that a sanitized core needs: `python fuzz/sanitized.py -m pytest ...`."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

runtime = Path(find_spec("atheris").origin).parent.parent / "asan_with_fuzzer.so"
options = {
    # Python itself does not load libstdc++, and the runtime looks for it at the start.
    "LD_PRELOAD": f"{runtime} libstdc++.so.6",
    # Python frees little at exit. Short allocation traces make each malloc much cheaper.
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=4:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    # Python's own pools would hide an overrun of a small object.
    "PYTHONMALLOC": "malloc",
}
os.execve(sys.executable, [sys.executable, *sys.argv[1:]], options | os.environ)
