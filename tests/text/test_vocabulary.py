"""Vocabularies and their encode step."""

import json
import pickle
import random
from collections import Counter

import numpy as np
import pytest

import feedline as fl
from feedline.text import Vocabulary

CUT = {"characters": list, "words": str.split}


def random_texts(seed, count):
    rng = random.Random(seed)
    alphabet = "aaaabbc   \n\t\0é中文\u3000😀\U0010ffff\udc80"
    return ["".join(rng.choices(alphabet, k=rng.randrange(30))) for _ in range(count)]


def dataset_of(texts):
    return fl.from_source([{"text": text} for text in texts])


@pytest.mark.parametrize("unit", CUT)
@pytest.mark.parametrize("length", [None, 1, 5, 40])
@pytest.mark.parametrize("size", [None, 3, 8])
def test_ids_agree_with_a_plain_count(unit, length, size):
    texts, unseen = random_texts(0, 600), [*random_texts(1, 50), "", "z 🚀"]
    counts = Counter(token for text in texts for token in CUT[unit](text))
    ranked = sorted(sorted(counts), key=counts.get, reverse=True)[: size and size - 2]
    ids = {token: place + 2 for place, token in enumerate(ranked)}
    expected = [[ids.get(token, 1) for token in CUT[unit](text)] for text in unseen]
    if length:
        expected = [(row + [0] * length)[:length] for row in expected]

    vocabulary = Vocabulary.build(iter(texts), unit=unit, size=size)
    assert vocabulary.tokens == tuple(ranked)
    assert len(vocabulary) == (size or len(counts) + 2)
    assert [vocabulary.encode(text, length).tolist() for text in unseen] == expected
    rows = list(dataset_of(unseen).transform("text", vocabulary.encoder(length)))
    assert [row["text"].tolist() for row in rows] == expected
    assert {row["text"].dtype for row in rows} == {np.dtype(np.int64)}


def test_ties_do_not_depend_on_the_order_of_the_texts():
    assert Vocabulary.build(["cb", "zaz"]).tokens == Vocabulary.build(["zza", "bc"]).tokens == ("z", "a", "b", "c")


def test_it_is_built_from_a_column():
    assert Vocabulary.build(dataset_of(["to be", "to go"]), "text", unit="words").tokens == ("to", "be", "go")


def test_no_token_has_a_special_id():
    vocabulary = Vocabulary.build(["<pad> <pad> <unk>"], unit="words")
    assert (vocabulary.padding_id, vocabulary.unknown_id) == (0, 1)
    assert vocabulary.encode("<pad> <unk> new", 4).tolist() == [2, 3, 1, 0]
    assert [vocabulary.lookup(token) for token in ("<pad>", "<unk>", "new", "")] == [2, 3, 1, 1]


def test_decoding_drops_padding_and_marks_the_unknown():
    assert Vocabulary("新闻").decode(np.array([2, 3, 1, 0, 0], np.int16)) == "新闻\ufffd"
    assert Vocabulary(["to", "be"], unit="words").decode([2, 3, 1, 0]) == "to be \ufffd"


@pytest.mark.parametrize("unit", CUT)
def test_an_empty_vocabulary_knows_nothing(unit):
    assert Vocabulary.build([""], unit=unit).encode("\0", 2).tolist() == [1, 0]


def test_the_step_tells_its_type_and_its_vocabulary(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "1").write_text("ab")
    step = pickle.loads(pickle.dumps(Vocabulary("ab").encoder(3)))
    assert fl.read_text_folder(tmp_path).transform("text", step).schema["text"] == "int64[3]"
    assert step("ba").tolist() == [3, 2, 0]
    assert repr(step) == repr(Vocabulary("ab").encoder(3)) != repr(Vocabulary("ba").encoder(3))


@pytest.mark.parametrize("unit", CUT)
def test_it_is_saved_as_json(tmp_path, unit):
    path, vocabulary = tmp_path / "vocabulary.json", Vocabulary.build(random_texts(2, 40), unit=unit)
    vocabulary.save(path)
    saved = path.read_text("utf-8")
    assert json.loads(saved)["tokens"] == list(vocabulary.tokens)
    assert Vocabulary.load(path) == vocabulary
    path.write_text(saved, "utf-8-sig", newline="\r\n")
    assert Vocabulary.load(path) == vocabulary


def test_replacing_a_saved_vocabulary_needs_overwrite(tmp_path):
    path = tmp_path / "vocabulary.json"
    Vocabulary("old").save(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        Vocabulary("new").save(path)
    assert Vocabulary.load(path) == Vocabulary("old")
    Vocabulary("new").save(path, overwrite=True)
    assert Vocabulary.load(path) == Vocabulary("new")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a\nb\n", "line 1"),
        ('{"a": 2}', "Vocabulary.save"),
        ("[]", "Vocabulary.save"),
        ('{"format": "feedline vocabulary", "version": 3}', "version 3"),
        ('{"format": "feedline vocabulary", "version": 1, "unit": "words", "tokens": ["a", "a"]}', "twice"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    (tmp_path / "other.json").write_text(content)
    with pytest.raises(fl.FeedlineError, match=rf"other\.json.*{cause}"):
        Vocabulary.load(tmp_path / "other.json")


def test_a_row_that_is_not_text_is_named_after_the_good_rows():
    rows = iter(dataset_of(["a", b"a"]).transform("text", Vocabulary("a").encoder(1)))
    assert next(rows)["text"].tolist() == [2]
    with pytest.raises(fl.SchemaError, match=r'(?s)(?=.*record 1).*"str"'):
        next(rows)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: Vocabulary.build(["a"], unit="letters"), ValueError, "'characters', 'words' or 'categories'"),
        (lambda: Vocabulary.build(["a"], size=2), ValueError, "size"),
        (lambda: Vocabulary.build("corpus.txt"), TypeError, "iterable of texts"),
        (lambda: Vocabulary.build(["a"], "text"), TypeError, "a dataset and a column"),
        (lambda: Vocabulary.build(dataset_of(["a"])), TypeError, "column"),
        (lambda: Vocabulary.build(dataset_of(["a"]), "txt"), fl.SchemaError, "txt"),
        (lambda: Vocabulary(["a text"]), ValueError, "Vocabulary.build"),
        (lambda: Vocabulary("a").encoder(0), ValueError, "length"),
        (lambda: Vocabulary("a").encoder(2.5), TypeError, "length"),
        (lambda: Vocabulary("a").encode(["a", "a"]), fl.SchemaError, "one str"),
        (lambda: Vocabulary("a").decode([3]), ValueError, "from 0 to 2"),
        (lambda: Vocabulary("a").decode([-1]), ValueError, "from 0 to 2"),
        (lambda: Vocabulary("a").decode(np.zeros((2, 2), int)), ValueError, "one text"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.parametrize("unit", CUT)
def test_text_from_a_file_is_cut_as_python_cuts_it(tmp_path, unit):
    points = [chr(point) for point in (*range(0x3100), 0xFEFF, 0x1F600, 0x10FFFF)]
    texts = [f"a{point}b {point}{point}é" for point in points]
    fl.from_arrays({"text": texts}).write_parquet(tmp_path / "a.parquet")
    vocabulary = Vocabulary.build(texts[::2], unit=unit)
    ids = {token: number for number, token in enumerate(vocabulary.tokens, 2)}
    encoded = fl.read_parquet(tmp_path / "a.parquet").transform("text", vocabulary.encoder())
    assert [row["text"].tolist() for row in encoded] == [[ids.get(t, 1) for t in CUT[unit](text)] for text in texts]
