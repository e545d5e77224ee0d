"""`hash_bucket`, `lookup` and vocabularies of categories."""

import json
import pickle
from collections import Counter

import farmhash
import numpy as np
import pytest

import feedline as fl
from feedline.text import Vocabulary
from tests.expr.support import results

key = fl.col("key")


@pytest.mark.parametrize("buckets", [1, 3, 10**6, 2**32, 2**63 - 1])
def test_hashes_are_farmhashs_at_every_length(buckets):
    rng = np.random.default_rng(0)
    keys = [rng.bytes(size) for size in [*range(300), 1023, 1024, 1025, 100_000]]
    assert results(key.hash_bucket(buckets), key=keys) == [farmhash.fingerprint64(each) % buckets for each in keys]


def test_buckets_are_those_that_tensorflow_and_keras_gave():
    texts = np.array(["", "a", "feed", "feedline", "类别" * 4, "x" * 40, "y" * 200], object)
    assert results(key.hash_bucket(10**6), key=texts) == [397263, 363939, 100772, 559759, 148042, 984852, 583796]
    assert results(key.hash_bucket(1000), key=np.array([0, 7, -7, 2**63 - 1, -(2**63)])) == [735, 88, 62, 319, 112]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_an_integer_is_hashed_as_its_digits(dtype):
    numbers = [np.iinfo(dtype).min, 0, 10, np.iinfo(dtype).max]
    hashed = key.hash_bucket(2**40)
    assert results(hashed, key=np.array(numbers, dtype)) == results(hashed, key=list(map(str, numbers)))


@pytest.mark.parametrize(("block_rows", "form"), [(None, "records"), (7, "batches"), (None, "user code")])
def test_vocabularies_for_many_columns_come_from_one_pass(block_rows, form, tmp_path, tune):
    tune(block_rows=block_rows)
    rng, passes = np.random.default_rng(1), []
    rows = [
        {"site": "s" * (n % 13) + str(n), "raw": b"\xff%d" % (n % 9), "user": 40 - n, "seen": rng.zipf(1.5, n % 4)}
        for n in rng.zipf(1.2, 600).clip(0, 999).tolist()
    ]
    schema = {"site": "str", "raw": "bytes", "user": "int32", "seen": "int64[?]"}
    ds = fl.read_tfrecord(fl.from_source(rows).write_tfrecord(tmp_path / "rows"), schema)
    given = {
        "records": ds.shuffle(seed=0),
        "batches": ds.batch(16, ragged="seen"),
        "user code": fl.from_source(lambda: passes.append(1) or iter(rows)),
    }[form]
    vocabularies = Vocabulary.build_categories(given, list(schema), min_count=2)
    assert len(passes) <= 1
    found = list(ds.with_columns({name: fl.col(name).lookup(each) for name, each in vocabularies.items()}))
    for name, vocabulary in vocabularies.items():
        values = [np.array(row[name], object).ravel().tolist() for row in rows]
        counts = Counter(value for each in values for value in each)
        order = sorted((value for value in counts if counts[value] >= 2), key=lambda value: (-counts[value], value))
        ids = {value: number for number, value in enumerate(order, 2)}
        assert len(vocabulary) == len(ids) + 2
        assert [np.ravel(row[name]).tolist() for row in found] == [[ids.get(v, 1) for v in each] for each in values]
        assert [vocabulary.lookup(value) for value in counts] == [ids.get(value, 1) for value in counts]


def test_size_and_min_count():
    ds = fl.from_arrays({"key": list("abacabad")})
    assert Vocabulary.build_categories(ds, "key", size=5)["key"].tokens == ("a", "b", "c")
    assert Vocabulary.build(ds, "key", min_count=2).tokens == ("a", "b")
    (nothing,) = Vocabulary.build_categories(ds, "key", min_count=9).values()
    assert results(key.lookup(nothing), key=["a"]) == results(key.lookup(nothing), key=[1]) == [nothing.unknown_id]


def test_keys_that_are_nearly_alike_are_told_apart():
    keys = [b"", b"\0", b"\0\0", b"a", b"aa", b"aaa", b"aba", *(b"a" * size for size in range(4, 20)), b"aaaabaaaa"]
    assert results(key.lookup(Vocabulary(keys, unit="categories")), key=keys) == list(range(2, len(keys) + 2))
    vocabulary = Vocabulary([-1, 2**64 - 1], unit="categories")
    assert results(key.lookup(vocabulary), key=np.array([2**64 - 1, 1], np.uint64)) == [3, 1]


@pytest.mark.parametrize("tokens", [["类", b"\xff\x00", "", "1"], [1, -5, 2**64 - 1], []])
def test_categories_are_saved_loaded_and_pickled(tokens, tmp_path):
    vocabulary = Vocabulary(tokens, unit="categories")
    vocabulary.save(tmp_path / "saved.json")
    assert json.loads((tmp_path / "saved.json").read_text("utf-8"))["version"] == 2
    for copy in Vocabulary.load(tmp_path / "saved.json"), pickle.loads(pickle.dumps(vocabulary)):
        assert copy == vocabulary and repr(key.lookup(copy)) == repr(key.lookup(vocabulary))
        assert list(map(copy.lookup, tokens)) == list(range(2, len(tokens) + 2))
    assert repr(key.lookup(vocabulary)) != repr(key.lookup(Vocabulary(["other"], unit="categories")))


def test_misuse():
    numbers = Vocabulary([1], unit="categories")
    with pytest.raises(fl.SchemaError, match="expected integers, but found str"):
        results(key.lookup(numbers), key=np.array(["1"]))
    with pytest.raises(fl.SchemaError, match=r"found float64\. Cast whole numbers"):
        results(key.hash_bucket(3), key=np.ones(1))
    with pytest.raises(fl.SchemaError, match="record 1: column 'key': expected text, but found int64"):
        Vocabulary.build_categories(fl.from_source([{"key": "a"}, {"key": 1}]), "key")
    with pytest.raises(fl.PlanError, match="for ever"):
        Vocabulary.build_categories(fl.range(2).repeat(), "id")
    for tokens, message in ([1, "a"], "all text or all"), (["a", b"a"], "twice"), ([0.5], "a category is"):
        with pytest.raises(ValueError, match=message):
            Vocabulary(tokens, unit="categories")
    for call, message in [
        (lambda: key.lookup({"key": numbers}), "one vocabulary"),
        (lambda: key.lookup(Vocabulary("ab")), "encoder"),
        (numbers.encoder, "lookup"),
        (lambda: Vocabulary.build(fl.range(2), "id", unit="categories"), "build_categories"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_a_set_is_numbered_in_sorted_order_as_its_own_differs_between_processes():
    words = [f"w{number:02}" for number in range(40)]
    assert Vocabulary(set(words), unit="categories").tokens == tuple(words)
    assert Vocabulary(frozenset(words), unit="words").tokens == tuple(words)
    assert Vocabulary({10, -3, 2}, unit="categories").tokens == (-3, 2, 10)
