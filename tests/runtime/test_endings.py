"""However a pass ends, it ends promptly and leaves no thread, and no process at work."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

import feedline as fl


@pytest.fixture
def busy(tmp_path, tune):
    """A pipeline with every kind of thread."""
    tune(block_rows=8, threads=3, ahead_bytes=500)
    files = fl.range(3000).write_tfrecord(tmp_path / "rows", shards=4, compression="gzip")
    return fl.read_tfrecord(files, {"id": "int64"}).map(dict, workers=2).prefetch(4)


def start(program, *arguments):
    command = [sys.executable, "-c", "import feedline as fl, os, sys, time\n" + textwrap.dedent(program), *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def alive(pid):
    result = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    # A zombie that still has threads ("l") still has its pipes open.
    return result.stdout.strip()[:1] not in ("", "Z") or "l" in result.stdout


def wait_until_gone(pids):
    for _ in range(200):
        if not any(map(alive, pids)):
            return
        time.sleep(0.05)
    pytest.fail(f"still running: {pids}")


def test_break_close_exhaustion_and_errors_end_the_threads(busy, our_threads):
    for row in busy:
        if row["id"] == 100:
            assert our_threads()
            break
    assert not our_threads()
    iterator = iter(busy)
    next(iterator)
    iterator.close()
    assert not our_threads()
    iterator = iter(busy.take(100))
    assert len(list(iterator)) == 100 and not our_threads()
    iterator = iter(busy.map(lambda row: {"x": 1 // int(row["id"] - 100)}))
    with pytest.raises(ZeroDivisionError):
        list(iterator)
    assert not our_threads()


def test_nothing_starts_before_the_first_row(busy, our_threads):
    iterator = iter(busy)
    iterator.state_dict()
    assert not our_threads()


def test_repeating_does_not_pile_up_threads(busy, our_threads):
    iterator = iter(busy.take(20).repeat(50))
    assert max(len(our_threads()) for _ in iterator) < 30


def test_an_interrupted_row_is_tried_again():
    interrupts = [KeyboardInterrupt]

    def interrupted(row):
        if row["id"] == 5 and interrupts:
            raise interrupts.pop()
        return row

    iterator = iter(fl.range(8).map(interrupted).batch(4))
    next(iterator)
    with pytest.raises(KeyboardInterrupt):
        next(iterator)
    assert [batch["id"].tolist() for batch in iterator] == [[4, 5, 6, 7]]


@pytest.mark.parametrize("processes", [False, True])
def test_ctrl_c_ends_a_program_whose_workers_are_stuck(processes):
    child = start(f"""
        import signal
        # A test run that a shell put in the background hands down an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def stuck(row):
            print(os.getpid(), flush=True)
            time.sleep(600)
        list(fl.range(100).map(stuck, workers=1, processes={processes}).prefetch())
    """)
    worker = int(child.stdout.readline())
    os.killpg(child.pid, signal.SIGINT)
    errors = child.communicate(timeout=30)[1]
    assert errors.count("KeyboardInterrupt") == 1, errors
    wait_until_gone([worker])


@pytest.mark.parametrize("options", ["", "workers=2", "workers=2, processes=True"])
def test_exit_with_full_queues_is_quiet(tmp_path, options):
    files = fl.from_arrays({"x": np.ones((20_000, 200), int)}).write_tfrecord(tmp_path / "rows")
    child = start(
        f"""
        ds = fl.read_tfrecord(sys.argv[1]).repeat().map(lambda row: {{**row, "pid": os.getpid()}}, {options})
        iterator = iter(ds.batch(64).prefetch(3))
        print(*{{pid for _ in range(5) for pid in next(iterator)["pid"]}})
        """,
        *files,
    )
    output, errors = child.communicate(timeout=60)
    assert (child.returncode, errors) == (0, "")
    wait_until_gone(output.split())


def test_workers_leave_with_a_killed_parent():
    child = start("""
        for row in fl.range(9).repeat().map(lambda row: {"pid": os.getpid()}, workers=1, processes=True):
            print(row["pid"], flush=True)
            time.sleep(600)
    """)
    worker = int(child.stdout.readline())
    child.kill()
    wait_until_gone([worker])
    child.communicate(timeout=30)


def test_a_killed_worker_is_an_error_and_no_row_is_lost(tmp_path):
    def dies_once(row):
        if row["id"] == 50 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return row

    earlier = set(multiprocessing.active_children())
    iterator, seen = iter(fl.range(200).map(dies_once, workers=2, processes=True).skip_errors()), []
    with pytest.raises(fl.FeedlineError, match="worker process"):
        seen.extend(iterator)
    assert set(multiprocessing.active_children()) <= earlier
    seen.extend(iterator)
    assert [row["id"] for row in seen] == list(range(200))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_parent_and_child_both_go_on_after_fork(busy):
    def check(iterator):
        assert [row["id"] for row in iterator] == list(range(100, 3000))
        assert sum(1 for _ in busy) == 3000

    iterator = iter(busy)
    for _ in range(100):
        next(iterator)
    child = multiprocessing.get_context("fork").Process(target=check, args=(iterator,))
    child.start()
    check(iterator)
    child.join(60)
    assert child.exitcode == 0


def test_threads_may_share_a_dataset_or_an_iterator(busy):
    shared, results = iter(busy), [[] for _ in range(4)]
    sources = [busy, busy, shared, shared]
    threads = [threading.Thread(target=rows.extend, args=(source,)) for rows, source in zip(results, sources)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for rows in (results[0], results[1], results[2] + results[3]):
        assert sorted(row["id"] for row in rows) == list(range(3000))


def test_50_epochs_keep_memory_flat(tmp_path):
    files = fl.from_arrays({"x": np.ones((4000, 500), int)}).write_tfrecord(tmp_path / "rows")
    child = start(
        """
        import resource
        ds = fl.read_tfrecord(sys.argv[1], {"x": "int64[500]"}).shuffle(seed=0).shuffle(buffer=100).batch(64).prefetch()
        for epoch in range(50):
            for _ in ds:
                pass
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        """,
        *files,
    )
    peaks = list(map(int, child.communicate(timeout=100)[0].split()))
    assert len(peaks) == 50 and peaks[-1] < 1.3 * peaks[9]
