"""New orders and draws where users expect them, and parts that stay apart."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
IMAGE = np.random.default_rng(0).integers(255, size=(32, 32, 3), dtype=np.uint8)


def ids(rows):
    return [number for row in rows for number in np.ravel(row["id"]).tolist()]


def images():
    return fl.from_arrays({"image": np.stack([IMAGE] * 32)})


def crops(rows, column="image"):
    return [np.asarray(row[column]).tobytes() for row in rows]


def shared(first, second):
    return sum(one == other for one, other in zip(first, second, strict=True))


def drawn(row, rng):
    return {**row, "x": rng.random()}


@pytest.mark.parametrize("seed", [None, 3])
def test_a_tail_that_is_rebuilt_goes_on_to_the_next_epoch(seed):
    ds = fl.range(64).shuffle(seed=seed)
    passes = [ids(ds.batch(8)), ids(ds.map(dict).batch(4)), ids(ds), ids(ds.batch(8))]
    assert passes == [ids(ds.epoch(epoch)) for epoch in range(4)]


def test_a_rebuilt_tail_gets_new_crops():
    ds = images().transform("image", fl.image.RandomCrop(8))
    assert shared(crops(ds.batch(1)), crops(ds.batch(1))) < 4


@pytest.mark.parametrize("workers", [0, 2])
def test_to_torch_in_the_epoch_loop_goes_on_to_the_next_epoch(workers):
    loader = pytest.importorskip("torch").utils.data.DataLoader
    ds = fl.range(64).shuffle(seed=0)
    for epoch in range(7):
        assert ids(loader(ds.batch(8).to_torch(), batch_size=None, num_workers=workers)) == ids(ds.epoch(epoch))


def test_a_pipeline_built_anew_repeats_itself():
    def make():
        return images().shuffle(seed=0).transform("image", fl.image.RandomCrop(8))

    assert crops(make()) == crops(make())


def test_shards_and_columns_that_are_read_in_turn_make_up_one_epoch():
    ds = fl.from_arrays({"id": np.arange(40), "twin": np.arange(40)}).shuffle(seed=0)
    for epoch in range(2):
        order = ids(ds.epoch(epoch))
        assert [ids(ds.shard(rank, 4)) for rank in range(4)] == [order[rank::4] for rank in range(4)]
        assert ids(ds.select("id")) == ids(ds.select("twin").rename(twin="id")) == order


@pytest.mark.parametrize(
    "parts",
    [
        lambda make: ((ds := make()).take(20), ds.skip(20)),
        lambda make: (make().take(20), make().skip(20)),
        lambda make: ((ds := make()).map(dict).take(20).batch(4), ds.skip(20).repeat()),
        lambda make: ((ds := make().batch(5)).take(4), ds.skip(4)),
        lambda make: ((ds := make()).take(77), ds.skip(78)),
        lambda make: ((ds := make()).take(40), ds.batch(8).skip(5)),
        lambda make: ((ds := make()).skip(10).take(20), ds.skip(30)),
    ],
)
@pytest.mark.parametrize("buffer", [None, 30])
def test_take_and_skip_as_a_split_of_a_reshuffled_dataset_are_refused(parts, buffer):
    for part in parts(lambda: fl.range(100).shuffle(seed=0, buffer=buffer)):
        with pytest.raises(fl.FeedlineError, match=r"split\(\)"):
            next(iter(part))
        with pytest.raises(fl.FeedlineError, match=r"split\(\)"):
            part.to_arrow()


def test_take_and_skip_that_cannot_leak_are_allowed():
    ds = fl.range(90).shuffle(seed=1)
    assert ids(ds.take(5)) != ids(ds.take(5))
    assert len(ids(ds.skip(50))) == 40
    for fixed in (ds.epoch(0), ds.cache(), fl.range(90)):
        assert sorted(ids(fixed.take(20)) + ids(fixed.skip(20))) == list(range(90))


@pytest.mark.parametrize("before", ["shuffle()", "shuffle(buffer=30)", "shuffle().cache()"])
def test_a_split_after_an_unseeded_shuffle_is_the_same_in_every_process(before):
    test = f"sorted(int(row['id']) for row in fl.range(100).{before}.split([0.8, 0.2])[1])"
    other = subprocess.run(
        [sys.executable, "-c", f"import feedline as fl; print({test})"], capture_output=True, check=True
    )
    assert other.stdout.decode().strip() == str(eval(test)) != str(list(range(80, 100)))


@pytest.mark.parametrize("join", [fl.concat, fl.interleave, lambda inputs: fl.mix(inputs, seed=0)])
def test_the_parts_of_combined_shuffles_are_reshuffled(join):
    train, test = join([fl.range(50).shuffle(seed=0), fl.range(50, 100).shuffle(seed=1)]).split([0.8, 0.2], seed=0)
    orders = [ids(train) for _ in range(3)]
    assert len(set(map(tuple, orders))) == 3
    assert all(sorted(order + ids(test)) == list(range(100)) for order in orders)


def test_a_split_of_rows_other_than_were_counted_is_an_error():
    seen, shifts = set(), itertools.count()

    def is_new(row):
        return not (int(row["id"]) % 50 in seen or seen.add(int(row["id"]) % 50))

    def rotated():
        return ({"id": number} for number in np.roll(np.arange(50), next(shifts)))

    with pytest.raises(fl.FeedlineError, match=r"counted 50 rows.*now gives 0.*cache\(\)"):
        ids(fl.range(100).filter(is_new).split([0.8, 0.2], seed=0)[0])
    with pytest.raises(fl.FeedlineError, match="other rows than were counted"):
        ids(fl.from_source(rotated).split([0.8, 0.2])[0])


def test_a_split_of_a_generator_through_a_cache_file_is_not_taken_for_changed(tmp_path):
    ds = fl.from_source(lambda: ({"id": number} for number in range(20))).cache(tmp_path / "cache")
    assert [ids(part) for part in ds.filter(lambda row: True).split([0.5, 0.5])] == [[*range(10)], [*range(10, 20)]]


@pytest.mark.parametrize("options", [{"batch_size": 8}, {"batch_size": None}, {"batch_size": 8, "num_workers": 2}])
def test_a_map_style_loader_draws_anew_in_each_epoch(options):
    loader = pytest.importorskip("torch").utils.data.DataLoader
    ds = fl.range(32).shuffle(seed=0).random_map(drawn)
    epochs = [list(loader(ds, **options)) for _ in range(3)]
    assert len({number for epoch in epochs for row in epoch for number in row["x"].ravel().tolist()}) == 96
    assert all(ids(epoch) == ids(ds.epoch(0)) for epoch in epochs)
    assert ds[3]["x"] == ds[3]["x"]


@pytest.mark.parametrize(("seed", "alike"), [(None, False), (0, True), (7, True)])
def test_two_views_in_a_zip_differ_unless_they_are_given_one_seed(seed, alike):
    views = [images().transform("image", fl.image.RandomCrop(8), seed=seed).rename(image=name) for name in "ab"]
    rows = list(fl.zip(views))
    assert shared(crops(rows, "a"), crops(rows, "b")) in ([32] if alike else range(4))


@pytest.mark.parametrize("join", [fl.concat, fl.interleave, fl.mix])
def test_the_inputs_of_a_combination_draw_apart(join):
    ds = fl.range(10).random_map(drawn, seed=1)
    assert len({row["x"] for row in join([ds, ds])}) == 20


def test_two_cached_views_draw_apart():
    views = [fl.range(10).random_map(drawn).select("x").rename(x=name).cache() for name in "ab"]
    assert not any(row["a"] == row["b"] for row in fl.zip(views))


def test_what_take_and_skip_write_is_disjoint(tmp_path):
    ds = fl.range(60).shuffle(seed=2)
    ids(ds.take(3))
    files = ds.take(50).write_tfrecord(tmp_path / "train") + ds.skip(50).write_tfrecord(tmp_path / "test")
    assert sorted(ids(fl.read_tfrecord(files))) == list(range(60))


def test_ranks_with_their_own_files_draw_apart(tmp_path):
    def cropped(path):
        return crops(fl.read_tfrecord(path, {"image": "uint8[32,32,3]"}).transform("image", fl.image.RandomCrop(8)))

    assert shared(*map(cropped, images().write_tfrecord(tmp_path / "rows", shards=2))) < 4


def test_ranks_with_their_own_generators_draw_apart_whatever_the_blocks():
    def draws(first, size):
        rows = fl.from_source(lambda: ({"id": first + n, "text": "x" * n, "v": [1.5] * (n % 3)} for n in range(30)))
        return [x for batch in rows.random_map(drawn).select("x").batch(size) for x in batch["x"]]

    assert draws(0, 1) == draws(0, 7) == draws(0, 30)
    assert not set(draws(0, 7)) & set(draws(30, 7))


def test_draws_resume_exactly_though_the_files_were_renamed(tmp_path):
    (path,) = fl.range(20).write_tfrecord(tmp_path / "rows")
    rows = iter(fl.read_tfrecord(path).random_map(drawn))
    next(rows)
    state, left = rows.state_dict(), list(rows)
    rows = iter(fl.read_tfrecord((tmp_path / "rows").rename(tmp_path / "moved")).random_map(drawn))
    rows.load_state_dict(state)
    assert list(rows) == left


def test_workers_whose_function_owns_a_generator_draw_apart():
    loader = pytest.importorskip("torch").utils.data.DataLoader
    rng = np.random.default_rng(0)
    ds = fl.range(40).map(lambda row: {"x": rng.random()})
    for rows in (ds.to_torch(), ds):
        batches = loader(rows, batch_size=4, num_workers=2)
        assert len({number for _ in range(2) for batch in batches for number in batch["x"].tolist()}) == 80


def test_random_map_depends_on_the_seed_the_epoch_and_the_row_alone():
    def draws(ds):
        return {int(row["id"]): float(row["x"]) for row in ds}

    ds = fl.range(30).random_map(drawn, seed=1)
    first = draws(ds)
    assert set(next(iter(ds))) == {"id", "x"}
    assert len({*first.values(), *draws(ds).values(), *draws(fl.range(30).random_map(drawn, seed=2)).values()}) == 90
    for options in ({"workers": 2}, {"workers": 2, "processes": True}):
        assert draws(fl.range(30).shuffle(seed=0).random_map(drawn, seed=1, **options)) == first
    assert draws(ds.shard(0, 2).epoch(0)) | draws(ds.shard(1, 2).epoch(0)) == first


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda typo: fl.range(10).map(typo).skip_errors().batch(4),
        lambda typo: fl.range(10).repeat().map(typo).skip_errors().batch(4),
        lambda typo: fl.range(10).map(typo).skip_errors().repeat(),
        lambda typo: fl.range(10).shard(0, 2).repeat().shuffle(buffer=5).map(typo).skip_errors(),
        lambda typo: fl.range(10).repeat().shard(0, 2).map(typo).skip_errors(),
        lambda typo: fl.from_source(lambda: ({"id": n} for n in itertools.count())).map(typo).skip_errors(),
    ],
)
def test_a_pass_in_which_every_row_fails_ends_with_that_error(pipeline):
    with pytest.raises(KeyError, match="typo"):
        next(iter(pipeline(lambda row: {"x": row["typo"]})))


def test_a_writer_whose_every_row_fails_writes_nothing(tmp_path):
    with pytest.raises(KeyError, match="typo"):
        fl.range(10).map(lambda row: row["typo"]).skip_errors().write_tfrecord(tmp_path / "rows")
    assert not (tmp_path / "rows").exists()


def test_a_long_run_of_failures_among_good_rows_is_skipped():
    ds = fl.range(3000).repeat().map(lambda row: {"id": int(row["id"]) // int(row["id"] == 2999)}).skip_errors()
    assert ids(ds.take(2)) == [2999, 2999]


@pytest.mark.timeout(method="thread")
def test_going_on_after_ctrl_c_loses_and_repeats_nothing():
    armed = False

    def interrupt(number, frame):
        nonlocal armed
        if armed and "feedline" in frame.f_code.co_filename and "tests" not in frame.f_code.co_filename:
            armed = False
            raise KeyboardInterrupt

    rows, found, interrupts = iter(fl.range(200_000)), [], 0
    before = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.0013)
    try:
        while len(found) < 200_000:
            try:
                armed = len(found) > 100 * interrupts + 100
                row = next(rows)
                armed = False
                found.append(int(row["id"]))
            except KeyboardInterrupt:
                interrupts += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert interrupts and found == list(range(200_000))
