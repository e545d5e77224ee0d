"""Masks, padding on the left and rounding up, against plain lists."""

import itertools

import numpy as np
import pytest

import feedline as fl

# Some rows hold the pad value, and one batch of three has only empty rows.
LENGTHS = [3, 0, 5, 2, 2, 2, 0, 0, 0, 9, 1]
ROWS = [[(number + at) % 3 for at in range(length)] for number, length in enumerate(LENGTHS)]
OPTIONS = list(itertools.product(["right", "left"], [None, 4]))


def padded(rows, fill, side, multiple):
    width = max(map(len, rows))
    width += -width % (multiple or 1)
    gaps = [[fill] * (width - len(row)) for row in rows]
    return [gap + row if side == "left" else row + gap for row, gap in zip(rows, gaps)]


def mask_of(rows, side, multiple):
    return padded([[True] * len(row) for row in rows], False, side, multiple)


def source(kind, tmp_path):
    rows = [{"n": number, "ids": np.array(row, np.int64)} for number, row in enumerate(ROWS)]
    if kind == "function":
        return fl.from_source(rows)
    rows = [{"n": row["n"]} if kind == "missing" and not len(row["ids"]) else row for row in rows]
    fl.from_source(rows).write_tfrecord(path := tmp_path / "rows")
    if kind == "missing":
        return fl.read_tfrecord(path)
    return fl.read_tfrecord(path, {"n": "int64", "ids": "int64[?]"})


@pytest.mark.parametrize("block_rows", [1, None])
@pytest.mark.parametrize("kind", ["records", "function", "missing"])
def test_batches_in_turn_and_by_position(kind, block_rows, tmp_path, tune):
    tune(block_rows=block_rows)
    unbatched = source(kind, tmp_path)
    for side, multiple in OPTIONS:
        options = {"mask": "attention_mask", "padding_side": side, "pad_to_multiple_of": multiple}
        ds = unbatched.batch(3, pad={"ids": 1}, **options)
        for batches in list(ds), [ds[at] for at in range(len(ds))]:
            assert len(batches) == 4
            for start, batch in zip(range(0, len(ROWS), 3), batches):
                rows = ROWS[start : start + 3]
                assert batch["attention_mask"].dtype == bool
                assert batch["attention_mask"].tolist() == mask_of(rows, side, multiple)
                if kind != "missing" or any(rows):
                    assert batch["ids"].tolist() == padded(rows, 1, side, multiple)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("side", "multiple"), OPTIONS)
def test_several_columns_further_axes_text_and_ragged(side, multiple, stored, tmp_path):
    frames = [[[at, -at] for at in range(1 + number % 4)] for number in range(7)]
    words = [["w" * at for at in range(1 + number % 3)] for number in range(7)]
    rows = [
        {"n": number, "frames": np.array(frames[number]), "words": words[number], "bag": np.arange(number + 1)}
        for number in range(7)
    ]
    ds = fl.from_source(rows)
    if stored:
        ds.write_tfrecord(tmp_path / "rows")
        schema = {"n": "int64", "frames": "int64[?,2]", "words": "str[?]", "bag": "int64[?]"}
        ds = fl.read_tfrecord(tmp_path / "rows", schema)
    options = {"padding_side": side, "pad_to_multiple_of": multiple, "ragged": "bag"}
    options["mask"] = {"frames": "frame_mask", "words": "word_mask"}
    for pad, text in (7, ""), ({"frames": 7, "words": "<pad>"}, "<pad>"):
        for batches in ds.batch(3, pad=pad, **options), ds.bucket("frames", [3], 2, pad=pad, **options):
            seen = []
            for batch in batches:
                seen += (own := batch["n"].tolist())
                for name, mask, values, fill in (
                    ("frames", "frame_mask", frames, [7, 7]),
                    ("words", "word_mask", words, text),
                ):
                    assert batch[name].tolist() == padded([values[at] for at in own], fill, side, multiple)
                    assert batch[mask].tolist() == mask_of([values[at] for at in own], side, multiple)
                assert batch["bag"].tolist() == [list(range(at + 1)) for at in own]
            assert sorted(seen) == list(range(7))


def test_later_axes_that_differ_are_padded_at_their_end():
    ds = fl.from_source([{"x": np.ones((1, 2), int)}, {"x": np.full((2, 1), 2)}])
    (batch,) = ds.batch(2, mask=True, padding_side="left", pad_to_multiple_of=3)
    assert batch["x"].tolist() == [[[0, 0], [0, 0], [1, 1]], [[0, 0], [2, 0], [2, 0]]]
    assert batch["mask"].tolist() == [[False, False, True], [False, True, True]]


def test_a_column_of_fixed_length_is_left_alone_beside_one_that_varies():
    ds = fl.from_arrays({"ids": [[1], [2, 3]], "features": np.ones((2, 3), np.float32)})
    batches = ds.batch(2, mask=True, pad_to_multiple_of=4)
    assert {name: value.shape for name, value in batches[0].items()} == {
        "ids": (2, 4),
        "features": (2, 3),
        "mask": (2, 4),
    }
    assert {name: str(field) for name, field in batches.schema.items()} == {
        "ids": "int64[?,?]",
        "features": "float32[?,3]",
        "mask": "bool[?,?]",
    }
    (batch,) = ds.select("features").batch(2, mask=True, pad_to_multiple_of=4)
    assert batch["features"].tolist() == batch["mask"].tolist() == [[1, 1, 1, 0]] * 2


def test_large_batches_on_the_left():
    lengths = np.random.default_rng(0).integers(0, 3000, 600)
    rows = [np.arange(1, length + 1, dtype=np.int32) for length in lengths]
    for start, batch in zip(
        range(0, 600, 256), fl.from_arrays({"ids": rows}).batch(256, mask=True, padding_side="left")
    ):
        own = lengths[start : start + 256, None]
        expected = np.maximum(np.arange(1, own.max() + 1) - (own.max() - own), 0)
        np.testing.assert_array_equal(batch["ids"], expected)
        np.testing.assert_array_equal(batch["mask"], expected > 0)


@pytest.mark.parametrize("workers", [0, 2])
def test_through_a_data_loader(workers):
    torch = pytest.importorskip("torch")
    ds = fl.from_arrays({"ids": [np.array(row, np.int64) for row in ROWS]})
    options = {"mask": True, "padding_side": "left", "pad_to_multiple_of": 4}
    for batches in ds.batch(3, **options), ds.bucket("ids", max_tokens=12, **options):
        context = "fork" if workers else None
        loader = torch.utils.data.DataLoader(
            batches.to_torch(), None, num_workers=workers, multiprocessing_context=context
        )
        found = []
        for batch in loader:
            rows = [row[mask].tolist() for row, mask in zip(batch["ids"], batch["mask"])]
            assert batch["ids"].tolist() == padded(rows, 0, "left", 4)
            found += rows
        assert sorted(found) == sorted(ROWS)


def test_one_mask_for_unlike_columns():
    ds = fl.from_source([{"ids": [1, 2], "labels": [1, 2]}, {"ids": [1], "labels": [1, 2, 3]}])
    with pytest.raises(fl.SchemaError, match=r"(?s)'ids', with 1 entries, and 'labels', with 3.*mask=\{'ids'"):
        list(ds.batch(2, mask=True))
    (batch,) = ds.bucket("labels", [9], 2, mask=True)
    assert batch["mask"].sum(1).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"padding_side": "start"}, ValueError, "'right', 'left'"),
        ({"pad_to_multiple_of": 0}, ValueError, "at least 1"),
        ({"mask": ["ids"]}, TypeError, "mask must be"),
        ({"mask": {"ids": "m", "n": "m"}}, ValueError, "name of its own"),
        ({"mask": {"ids": "m"}, "ragged": "ids"}, ValueError, "is ragged"),
        ({"mask": {"ids": "m"}, "pad": {"n": 0}}, ValueError, "no value in pad="),
        ({"mask": "n"}, fl.SchemaError, "would replace the column 'n'"),
        ({"mask": {"idz": "m"}}, fl.SchemaError, "idz"),
        ({"mask": {"n": "m"}}, fl.SchemaError, "needs a padded column of arrays"),
    ],
)
def test_bad_arguments(options, error, message):
    arrays = fl.from_arrays({"ids": [[1], [2, 3]], "n": [1, 2]})
    for ds in arrays, arrays.map(dict):
        with pytest.raises(error, match=message):
            list(ds.batch(2, **options))


def test_a_state_is_refused_under_other_options():
    ds = fl.from_arrays({"ids": [[1], [2, 3]]})
    with pytest.raises(fl.PlanError, match="padding_side='left'"):
        iter(ds.batch(1, pad=0, padding_side="left")).load_state_dict(iter(ds.batch(1, pad=0)).state_dict())
