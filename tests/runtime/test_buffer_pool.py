"""The core's recycled memory. Each case has a process of its own, as the pool is the process's."""

import subprocess
import sys
import textwrap

PREAMBLE = """
import gc, os, sys, threading
import numpy as np
import feedline as fl
from feedline import _core
MB = 1 << 20
"""


def run(program, *arguments):
    command = [sys.executable, "-c", PREAMBLE + textwrap.dedent(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_what_many_threads_have_under_way_is_recycled_whatever_its_sizes():
    run("""
        _core.recycle_for(64)
        random, seen, fresh = np.random.default_rng(0), set(), []
        for epoch in range(8):
            held = [_core.empty(size) for size in random.integers(8 * MB, 32 * MB, 128).tolist()]
            places = {array.ctypes.data for array in held}
            fresh.append(len(places - seen))
            seen |= places
            del held
        assert fresh[0] == 128 and sum(fresh[4:]) < 26, fresh
        _core.recycle_for(1)
        assert _core.idle_bytes() <= 128 * MB
    """)


def test_memory_is_kept_between_epochs_and_given_back_with_the_dataset():
    run("""
        os.environ["FEEDLINE_THREADS"] = "16"
        ds = fl.from_arrays({"x": np.ones((200, 1 << 17), np.uint8)}).shuffle(seed=0).repeat(8).batch(16)
        assert sum(len(batch["x"]) for batch in list(ds)) == 1600
        assert _core.idle_bytes() > 100 * MB
        del ds
        gc.collect()
        assert _core.idle_bytes() < 80 * MB
    """)


def test_threads_never_share_a_buffer_and_a_forked_child_starts_with_none():
    run("""
        def work(number):
            for size in np.random.default_rng(number).integers(1, 6 * MB, 300).tolist():
                array = _core.empty(size)
                array[::8191] = number
                _core.copy_spans(array, np.array([0]), np.array([1]), array, np.array([size - 1]))
                wrong.extend(np.flatnonzero(array[::8191] != number))

        wrong = []
        threads = [threading.Thread(target=work, args=(number,)) for number in range(6)]
        for thread in threads:
            thread.start()
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(_core.idle_bytes() > 0 or len(_core.empty(5 * MB)) != 5 * MB)
            assert os.waitpid(child, 0)[1] == 0
        for thread in threads:
            thread.join()
        assert not wrong
    """)


def test_blocks_that_vary_do_not_leave_a_buffer_of_every_size():
    run("""
        _core.recycle_for(2)
        for size in range(20 * MB, 64 * MB, 4 * MB):
            _core.empty(size)
        assert _core.idle_bytes() <= 64 * MB
    """)


def test_filling_a_cache_does_not_hold_its_rows_twice():
    run("""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10

        if sys.platform == "linux" and "asan" not in os.environ.get("LD_PRELOAD", ""):
            ds, before = fl.from_arrays({"x": np.ones((100, 1 << 16), np.uint8)}).repeat(48).cache(), peak()
            assert sum(1 for _ in ds) == 4800
            assert peak() - before < 1.5 * 300 * MB
    """)
