"""The processes of `map(processes=True)` from one pass to the next, and their random numbers."""

import gc
import importlib
import multiprocessing
import os
import random
import signal
import time
from functools import partial

import numpy as np
import pytest

import feedline as fl
from feedline._runtime import process_pool
from feedline._runtime.worker_seeds import reseed_generators
from tests.runtime.test_endings import alive, start, wait_until_gone


@pytest.fixture
def patient(monkeypatch):
    """So that a busy machine does not make workers look stuck."""
    monkeypatch.setattr(process_pool, "_DRAIN_SECONDS", 60)


def with_pids(rows=50, workers=1):
    return fl.range(rows).map(lambda row: {**row, "pid": os.getpid()}, workers=workers, processes=True)


def values(rows, name="pid"):
    return [value for row in rows for value in np.ravel(row[name]).tolist()]


def test_workers_serve_every_epoch_and_every_tail_until_the_dataset_is_dropped(patient):
    ds = with_pids()
    pids = {pid for view in (ds, ds, ds.batch(8), ds.shuffle().prefetch(), ds.take(3)) for pid in values(view)}
    assert len(pids) == 1 and alive(*pids)
    del ds
    gc.collect()
    wait_until_gone(pids)


def test_workers_end_with_the_dataset_though_the_function_lives():
    def pid(row):
        return {"pid": os.getpid()}

    pids = values(fl.range(1).map(pid, workers=1, processes=True))
    gc.collect()
    wait_until_gone(pids)


def test_workers_keep_what_the_function_loaded_and_follow_its_changes(patient):
    class Scale:
        strength, calls = 1, 0

        def __call__(self, row):
            self.calls += 1
            return {"x": row["id"] * self.strength, "calls": self.calls, "pid": os.getpid()}

    scale = Scale()
    ds = fl.range(3).map(scale, workers=1, processes=True)
    first, second = list(ds), list(ds)
    assert values(second, "calls") == [4, 5, 6]
    scale.strength = 10
    third = list(ds)
    assert values(third, "x") == [0, 10, 20] and values(third) == values(first)


def test_every_worker_gets_a_changed_closure():
    ds = fl.range(200).map(lambda row: time.sleep(0.001) or {"size": len(text)}, workers=2, processes=True)
    for size in (100_000, 5, 300):
        text = "x" * size
        assert set(values(ds, "size")) == {size}


def test_workers_follow_the_environment_and_the_folder(monkeypatch, tmp_path):
    ds = fl.range(1).map(lambda row: {"x": [os.environ["PHASE"], os.getcwd()]}, workers=1, processes=True)
    for phase, folder in [("a", tmp_path), ("b", tmp_path), ("b", tmp_path.parent)]:
        monkeypatch.setenv("PHASE", phase)
        monkeypatch.chdir(folder)
        assert values(ds, "x") == [phase, str(folder)]


def test_abandoned_and_failed_passes_leave_the_workers_fit(patient):
    ds = with_pids(3000)
    pid = next(iter(ds.prefetch()))["pid"]
    with pytest.raises(ZeroDivisionError):
        list(ds.map(lambda row: {"x": 1 // int(row["id"] - 100)}))
    rows = list(ds)
    assert values(rows, "id") == list(range(3000)) and set(values(rows)) == {pid}


def test_a_stuck_job_does_not_hold_up_the_next_pass(tmp_path):
    def sticks(row):
        if row["id"] == 1 and not (tmp_path / "free").exists():
            (tmp_path / "stuck").touch()
            time.sleep(600)
        return {"pid": os.getpid()}

    ds = fl.range(5).map(sticks, workers=1, processes=True)
    with iter(ds) as rows:
        pid = next(rows)["pid"]
        while not (tmp_path / "stuck").exists():
            time.sleep(0.01)
    (tmp_path / "free").touch()
    assert not alive(pid) and len(list(ds)) == 5


def test_a_worker_that_dies_between_epochs_is_replaced():
    ds = with_pids()
    (pid,) = set(values(ds))
    os.kill(pid, signal.SIGKILL)
    wait_until_gone([pid])
    assert values(ds, "id") == list(range(50))


def test_a_function_that_a_worker_cannot_load_gives_its_error():
    class Unloadable:
        def __call__(self, row):
            return row

        def __reduce__(self):
            return importlib.import_module, ("absent_module",)

    with pytest.raises(ModuleNotFoundError, match="absent_module"):
        list(fl.range(3).map(Unloadable(), workers=1, processes=True).skip_errors())


def test_two_passes_at_once():
    ds = with_pids(300)
    list(ds)
    kept, closed = iter(ds), iter(ds)
    assert [(next(kept)["id"], next(closed)["id"]) for _ in range(50)] == [(n, n) for n in range(50)]
    closed.close()
    assert values(kept, "id") == list(range(50, 300))


def test_idle_workers_do_not_pile_up():
    datasets = [with_pids(1) for _ in range(7)]
    assert sum(map(alive, [pid for ds in datasets for pid in values(ds)])) <= 4


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_its_own_workers_and_can_exit(patient):
    def check():
        assert not set(values(ds)) & before

    ds = with_pids()
    before = set(values(ds))
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and set(values(ds)) == before


@pytest.mark.parametrize(
    "ending", ["", "os.kill(os.getpid(), 9)", "os.wait() if os.fork() else sys.exit(); assert pids() == first"]
)
def test_idle_workers_end_with_the_program(ending):
    child = start(f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        ds = fl.range(1).map(lambda row: {{"pid": os.getpid()}}, workers=1, processes=True)
        pids = lambda: [row["pid"] for row in ds]
        print(*(first := pids()), flush=True)
        {ending}
    """)
    output, errors = child.communicate(timeout=60)
    assert "kill" in ending or (child.returncode, errors) == (0, "")
    wait_until_gone(output.split())


def test_draws_never_repeat_between_workers_epochs_or_views(tmp_path, monkeypatch):
    (tmp_path / "seeded_on_import.py").write_text(
        "import random, time, numpy as np\n"
        "rng = np.random.default_rng(0); random.seed(0); np.random.seed(0)\n"
        "def noise(): time.sleep(0.002); return [rng.random(), random.random(), np.random.random()]\n"
        "def draw(row): return {'x': noise()}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module, own = importlib.import_module("seeded_on_import"), random.Random(0)
    for function in (module.draw, lambda row: {"x": [*module.noise(), own.random()]}):
        ds = fl.range(200).map(function, workers=2, processes=True)
        draws = [*values(ds, "x"), *values(ds, "x")]
        own.random()  # Workers load a function anew when its value changes.
        for row in fl.zip(ds, ds.rename(x="y").map(dict)):
            draws += [*row["x"], *row["y"]]
        assert len(set(draws)) == len(draws)


def test_one_worker_with_a_seed_draws_the_same_in_every_run():
    program = """
        import numpy as np
        rng = np.random.default_rng(int(sys.argv[1]))
        print([row["x"] for row in fl.range(5).map(lambda row: {"x": rng.random()}, workers=1, processes=True)])
    """
    first, again, other = (start(program, seed).communicate(timeout=60)[0] for seed in "112")
    assert first == again != other


class Slotted:
    __slots__ = ("draw",)

    def __init__(self, draw):
        self.draw = draw

    def __call__(self):
        return self.draw()


class Compose(list):
    def __call__(self):
        return self[-1]()


def in_a_class(draw):
    class Base:
        shared = staticmethod(draw)

    class Derived(Base):
        def call(self):
            return self.shared()

    return Derived().call


def in_a_generator(draw):
    return (each() for each in iter(lambda: draw, None)).__next__


def torch_draws(seed):
    torch = pytest.importorskip("torch")
    generator = torch.Generator().manual_seed(seed)
    return lambda: torch.rand((), generator=generator).item()


def spawning(seed):
    rng = np.random.default_rng(seed)
    return lambda: rng.spawn(1)[0].random()


def drawn(make, seed, key):
    function = make(seed)
    reseed_generators(function, key)
    return function()


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: np.random.default_rng(seed).random,
        lambda seed: np.random.Philox(seed).random_raw,
        lambda seed: np.random.RandomState(seed).normal,
        lambda seed: np.random.RandomState(np.random.PCG64(seed)).random,
        lambda seed: random.Random(seed).random,
        lambda seed: random.seed(seed) or (lambda: random.random()),
        lambda seed: np.random.seed(seed) or (lambda: np.random.random()),
        lambda seed: (torch := pytest.importorskip("torch")).manual_seed(seed) and (lambda: torch.rand(()).item()),
        torch_draws,
        pytest.param(spawning, marks=pytest.mark.skipif(not hasattr(np.random.Generator, "spawn"), reason="NumPy")),
    ],
)
def test_each_kind_of_generator_follows_its_seed_and_the_key(make):
    assert drawn(make, 0, 0) == drawn(make, 0, 0)
    assert len({drawn(make, seed, key) for seed in range(2) for key in range(2)}) == 4


@pytest.mark.parametrize(
    "hold",
    [
        lambda draw: lambda: draw(),
        lambda draw: lambda given=draw: given(),
        lambda draw: eval("lambda: [draw() for _ in [0]][0]", {"draw": draw}),
        lambda draw: partial(lambda given: given["a"][0](), given={"a": (draw,)}),
        lambda draw: Compose([Slotted(Compose([draw]))]),
        lambda draw: Compose([*(Slotted(random.Random(n).random) for n in range(1500)), draw]),
        lambda draw: partial(lambda table: table["draw"](), {**dict.fromkeys(range(5000)), "draw": draw}),
        lambda draw: partial(lambda data, far: far(), [[n] for n in range(200_000)], Slotted(Slotted(draw))),
        lambda draw: partial(lambda array: array[0](), np.array([draw])),
        in_a_class,
        in_a_generator,
    ],
)
def test_a_generator_is_found_wherever_it_is_held(hold):
    def make(seed):
        return hold(np.random.default_rng(seed).random)

    assert drawn(make, 0, 0) != drawn(make, 0, 1)


def test_reseeding_calls_no_code_of_the_users():
    class Proxy:
        def __getattribute__(self, name):
            raise AssertionError(name)

    loop = [Proxy(), random.SystemRandom()]
    loop.append(loop)
    reseed_generators(lambda: loop, 0)
