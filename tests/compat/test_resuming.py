"""The stages of the drop-in layers resume at every row, without reading their input again."""

import gzip
import itertools
import json

import numpy as np
import pytest

import feedline as fl
import feedline.compat.mindspore.dataset as ms
import feedline.compat.tensorflow as tf
from feedline._runtime.operators import reading
from feedline.compat.mindspore import _seeds
from tests.released import HERE
from tests.support.dropin_pipelines import (
    PROGRAMS,
    Dataset,
    batches,
    failing,
    numbers,
    plain,
    prepared,
    uneven,
    write_files,
)

pytestmark = pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")

RELEASED = json.loads(gzip.decompress((HERE / "0.1.0" / "dropin_states.json.gz").read_bytes()))
TUNINGS = [{"block_rows": 1, "threads": 1}, {"block_rows": 4, "threads": 2}, {}]


@pytest.fixture(autouse=True)
def files_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_seeds, "chosen", None)
    write_files()
    yield
    tf.random.set_seed(None)
    ms.config.set_error_samples_mode(ms.ErrorSamplesMode.RETURN)


def resumed(dataset, state):
    rows = iter(dataset)
    rows.load_state_dict(json.loads(json.dumps(state)))
    return rows


@pytest.mark.parametrize("name", PROGRAMS)
def test_resuming_at_every_row_gives_the_rest(name, tune):
    dataset, expected = prepared(name).epoch(1), list(map(plain, prepared(name).epoch(1)))
    # In 0.1.0, the rows that these two stages made had other random numbers.
    assert expected == RELEASED[name]["rows"] or name in ("scan", "rebatch")
    states = []
    for tuning in TUNINGS:
        tune(**tuning)
        rows = iter(dataset)
        seen = [(plain(row), rows.state_dict()) for row in rows]
        assert [row for row, _ in seen] == expected
        states.append([state for _, state in seen])
    for done in range(1, len(expected) + 1):
        # Saved under one tuning, and loaded under another.
        tune(**TUNINGS[(done + 1) % len(TUNINGS)])
        rows = resumed(dataset, states[done % len(TUNINGS)][done - 1])
        assert list(map(plain, itertools.islice(rows, 2))) == expected[done : done + 2], done
        if done + 2 <= len(expected):
            assert list(map(plain, resumed(dataset, rows.state_dict()))) == expected[done + 2 :], done


@pytest.mark.parametrize("name", RELEASED)
def test_a_state_of_the_first_release_gives_the_rest(name):
    entry, dataset = RELEASED[name], prepared(name)
    for done, position in enumerate(entry["positions"], 1):
        rows = resumed(dataset, entry["common"] | {"position": position})
        assert rows.state_dict()["plan"] == entry["common"]["plan"]
        assert list(map(plain, rows)) == entry["rows"][done:], done


ROWS = 50_000
FILES = [f"records-{number}" for number in range(4)]


def halves():
    return [tf.data.TFRecordDataset(FILES[:2]), tf.data.TFRecordDataset(FILES[2:])]


def as_is(values, info):
    return (values,)


LONG = {
    "filter": lambda records: records.filter(lambda record: tf.strings.length(record) != 3),
    "take_while": lambda records: records.take_while(lambda record: tf.strings.length(record) > 0),
    "enumerate": lambda records: records.enumerate(),
    "interleave": lambda records: Dataset.from_tensor_slices(FILES).interleave(tf.data.TFRecordDataset, 3),
    "flat_map": lambda records: records.batch(100).flat_map(Dataset.from_tensor_slices),
    "choose": lambda records: Dataset.choose_from_datasets(halves(), numbers(ROWS).map(lambda n: n % 2)),
    "sample": lambda records: Dataset.sample_from_datasets(halves(), seed=0, stop_on_empty_dataset=True),
    "bucket": lambda records: records.bucket_by_sequence_length(tf.strings.length, [102], [50, 50]),
    "rebatch": lambda records: records.batch(64).rebatch([30, 70]),
    "window": lambda records: records.window(50).flat_map(lambda window: window.batch(50)),
    "group_by_window": lambda records: records.group_by_window(
        lambda record: tf.cast(tf.strings.length(record), tf.int64), lambda key, rows: batches(rows), 45
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_resuming_near_the_end_reads_only_the_end(name, monkeypatch):
    for path in FILES:
        with fl.TFRecordWriter(path) as writer:
            for number in range(ROWS // len(FILES)):
                writer.write(bytes(100 + number % 5))
    dataset = LONG[name](tf.data.TFRecordDataset(FILES)).to_feedline()
    assert records_read_to_finish(dataset, monkeypatch) <= ROWS * 0.11


@pytest.mark.parametrize("stage", ["per_batch_map", "bucket"])
def test_resuming_mindspore_batches_near_the_end_reads_only_the_end(stage, monkeypatch):
    fl.from_arrays({"id": np.arange(ROWS)}).write_tfrecord("records")
    records = ms.TFRecordDataset("records", shuffle=False)
    if stage == "bucket":
        dataset = records.bucket_batch_by_length(["id"], [1], [50, 50], lambda value: int(value[0]) % 2)
    else:
        dataset = records.batch(50, per_batch_map=as_is, input_columns=["id"])
    assert records_read_to_finish(dataset.to_feedline(), monkeypatch) <= ROWS * 0.11


def records_read_to_finish(dataset, monkeypatch):
    """After resuming with a tenth of the rows left."""
    rows, counts, spread = iter(dataset), [], reading.with_checkpoints
    total = sum(1 for _ in dataset)
    done = sum(1 for _ in itertools.islice(rows, total * 9 // 10))
    state = rows.state_dict()
    rows.close()

    def counting(blocks, checkpoint):
        counts.extend(len(block) for block in blocks if block.where(0).startswith(("records", "/")))
        return spread(blocks, checkpoint)

    monkeypatch.setattr(reading, "with_checkpoints", counting)
    assert sum(1 for _ in resumed(dataset, state)) == total - done
    assert sum(counts) >= ROWS * 0.09
    return sum(counts)


def test_a_state_within_a_file_that_has_changed_is_refused(tmp_path):
    dataset = prepared("interleave of files")
    rows = iter(dataset)
    next(rows)
    state = rows.state_dict()
    (tmp_path / "0.txt").write_text("other\nlines\nthan\nbefore\n")
    with pytest.raises(fl.PlanError, match="other stages or files"):
        list(resumed(dataset, state))


def test_only_scan_and_unique_say_that_they_replay():
    assert [name for name in PROGRAMS if "replay()" in prepared(name).explain()] == ["unique", "scan"]


@pytest.mark.parametrize("name", ["filter", "interleave", "choose", "sample until empty", "window", "ms bucket"])
def test_ranks_share_the_rows(name):
    shares = [plain(row) for rank in range(3) for row in prepared(name).epoch(1).shard(rank, 3, even="exact")]
    assert sorted(shares) == sorted(RELEASED[name]["rows"])


def rows_and_errors(rows):
    """Each row with the state after it, and None for each error that is raised."""
    while True:
        try:
            yield plain(next(rows)), rows.state_dict()
        except StopIteration:
            return
        except (fl.FeedlineError, tf.errors.OpError):
            yield None, None


AFTER_ERRORS = {
    "interleave": lambda rows: rows.interleave(uneven, 3, 2),
    "sliding window": lambda rows: rows.window(3, 1).flat_map(batches),
    "group_by_window": lambda rows: rows.group_by_window(lambda n: n % 3, lambda key, group: group, 2),
    "choose": lambda rows: Dataset.choose_from_datasets([numbers(5), numbers(9)], rows.map(lambda n: n % 3), False),
}


@pytest.mark.parametrize("name", AFTER_ERRORS)
def test_resuming_among_raised_errors_and_repetitions_gives_the_rest(name):
    dataset = AFTER_ERRORS[name](failing().take(12)).repeat(2).to_feedline().epoch(0)
    seen = list(rows_and_errors(iter(dataset)))
    expected = [row for row, _ in seen]
    assert None in expected
    for done, (_, state) in enumerate(seen, 1):
        if state is not None:
            assert [row for row, _ in rows_and_errors(resumed(dataset, state))] == expected[done:], done
