"""The examples, run as a user runs them."""

import random
import re
import subprocess
import sys

import pytest

import feedline as fl
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"


def classify(output, *arguments):
    command = [sys.executable, EXAMPLES / "text_classification.py", "--output", output, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def chinese_news(folder, encoding):
    """Writes 40 texts that hold more than 7,000 distinct characters, and returns each with its label."""
    rng, texts = random.Random(0), []
    for label, name in enumerate(["体育", "财经"]):
        (folder / name).mkdir(parents=True)
        for number in range(20):
            text = "".join(chr(rng.randrange(0x4E00, 0x9FA0)) for _ in range(rng.randrange(1, 1600)))
            (folder / name / f"{number}.txt").write_text(text, encoding)
            texts.append((text, label))
    return texts


def test_the_demo_needs_no_data(tmp_path):
    result = classify(tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "input (256, 800)" in result.stdout
    assert re.search(r"[\d,]+ rows a second", result.stdout)
    assert len(fl.read_tfrecord(tmp_path / "t*.tfrecord*")) == len(list(tmp_path.rglob("*.txt"))) > 1000


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_the_demo_stores_each_chinese_text_once(tmp_path, encoding):
    texts = chinese_news(tmp_path / "news", encoding)
    result = classify(tmp_path, tmp_path / "news", "--encoding", encoding)
    assert (result.returncode, result.stderr) == (0, "")
    train, test = sorted(tmp_path.glob("train*")), sorted(tmp_path.glob("test*"))
    assert (len(train), len(test)) == (8, 2)
    assert (len(fl.read_tfrecord(train)), len(fl.read_tfrecord(test))) == (32, 8)

    tokens = fl.text.Vocabulary.load(tmp_path / "vocabulary.json").tokens
    ids = {token: place + 2 for place, token in enumerate(tokens)}
    assert max(ids.values()) == 6999
    expected = [([ids.get(token, 1) for token in text[:800]] + [0] * (800 - len(text)), label) for text, label in texts]
    rows = fl.read_tfrecord(train + test, schema={"input": "int64[800]", "class": "int64"})
    assert sorted((row["input"].tolist(), row["class"]) for row in rows) == sorted(expected)


def test_the_demo_names_a_file_in_another_encoding(tmp_path):
    chinese_news(tmp_path / "news", "gbk")
    result = classify(tmp_path, tmp_path / "news")
    assert result.returncode == 1
    assert re.fullmatch(r"error: .*\d\.txt: .*encoding=.*\n", result.stderr)
