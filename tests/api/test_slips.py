"""A call in the style of tf.data, pandas or `datasets` fails with the native way to write it."""

import functools
import inspect
import pickle

import pytest

import feedline as fl

SLIPS = {
    "ds.shuffle(1000)": (TypeError, "shuffle(buffer=1000)"),
    "ds.shuffle(buffer_size=10)": (TypeError, "shuffle(buffer=1000)"),
    "ds.shuffle(reshuffle_each_iteration=False)": (TypeError, "epoch(0)"),
    "ds.batch(4, True)": (TypeError, "drop_remainder=True"),
    "ds.map(dict, num_parallel_calls=2)": (TypeError, "workers=4"),
    "ds.map(dict, workers=-1)": (ValueError, "no AUTOTUNE"),
    "ds.prefetch(-1)": (ValueError, "prefetch()"),
    "ds.shard(8, 0)": (ValueError, "shard(0, 8)"),
    "ds.shard(8, 3)": (ValueError, "shard(0, 8)"),
    "ds.repeat(-1)": (ValueError, "repeat()"),
    "ds.take(-1)": (ValueError, "leave take() out"),
    "ds.cache(filename='rows')": (TypeError, "cache(path)"),
    "ds.map(dict, batched=True)": (TypeError, "map_batches(fn)"),
    "ds.drop(columns=['id'])": (TypeError, "drop('a', 'b')"),
    "ds.bucket('id', 2048)": (ValueError, "bucket(column, max_tokens=4096)"),
    "ds[['id']]": (TypeError, "select(*names)"),
    "ds.train_test_split(0.1)": (AttributeError, "ds.split([0.9, 0.1], seed=0)"),
    "fl.from_pandas": (AttributeError, "fl.from_source"),
    "list(fl.from_arrays({'text': ['a']}).pack('text', 4))": (fl.SchemaError, "Tokenize the text first"),
    "ds.padded_batch(4)": (AttributeError, "pad=0"),
    "ds.as_numpy_iterator()": (AttributeError, "iter(ds)"),
    "ds.cardinality()": (AttributeError, "len(ds)"),
    "fl.Dataset.from_tensor_slices([1])": (AttributeError, "fl.from_arrays"),
    "ds.map(lambda x, y: x)": (TypeError, "A row is one dict"),
    "ds.filter(lambda x, y: x)": (TypeError, "A row is one dict"),
    "list(ds.map(lambda row: (row['id'], 1)))": (fl.SchemaError, "Name the parts of a tuple"),
}


@pytest.mark.parametrize("call", SLIPS)
def test_a_slip_says_what_to_write(call):
    kind, words = SLIPS[call]
    with pytest.raises(kind) as raised:
        eval(call, {"ds": fl.range(9), "fl": fl})
    assert words in str(raised.value)


def test_nothing_else_changes():
    ds = fl.range(9)
    with pytest.raises(ValueError, match=r"^the batch size must be at least 1; got 0$"):
        ds.batch(0)
    with pytest.raises(AttributeError, match="no class names"):
        _ = ds.classes
    assert not hasattr(ds, "padded_batch")
    assert not hasattr(fl.Dataset, "nothing")
    assert list(inspect.signature(ds.shuffle).parameters) == ["seed", "buffer"]
    assert len(pickle.loads(pickle.dumps(ds.take(3)))) == 3
    assert len(list(ds.map(lambda row, scale=2: row))) == 9


def scaled(scale, row, *, shift=0):
    return {"id": row["id"] * scale + shift}


class Doubler:
    def __call__(self, row):
        return scaled(2, row)


@pytest.mark.parametrize(
    ("function", "scale"),
    [
        (dict, 1),
        (functools.partial(scaled, 3), 3),
        (Doubler(), 2),
        (Doubler().__call__, 2),
        (lambda row, scale=2, *others, **named: scaled(scale, row), 2),
        (functools.wraps(scaled)(lambda row: scaled(4, row)), 4),
    ],
)
def test_any_function_of_one_row_is_taken(function, scale):
    assert [row["id"] for row in fl.range(4).map(function)] == [0, scale, 2 * scale, 3 * scale]
