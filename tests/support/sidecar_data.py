"""Files to index, and what a machine that has never seen them does."""

import os
import tempfile

from feedline._io import index_adoption, index_store, sidecars


def builds(monkeypatch):
    """A list that gains the path of each file for which an index is built from now on."""
    built, finish = [], index_store.IndexWriter.finish
    monkeypatch.setattr(
        index_store.IndexWriter, "finish", lambda self, *head: built.append(self._path) or finish(self, *head)
    )
    return built


def new_process():
    index_adoption._refused.clear()
    sidecars._marked.clear()


def new_machine(monkeypatch):
    new_process()
    monkeypatch.setenv("FEEDLINE_CACHE", tempfile.mkdtemp(dir=os.environ["FEEDLINE_CACHE"]))
    return builds(monkeypatch)


def words(count):
    return ["x" * (number % 7) + f"w{number}" for number in range(count)]


def lines(words):
    return "".join(f"{word}\n" for word in words).encode()


def with_a_line_split(words):
    """As many bytes, and one more row, away from the start, the middle and the end."""
    word = words[at := len(words) // 4]
    return [*words[:at], word[0], word[2:], *words[at + 1 :]]


def by_position(dataset):
    return [row["text"] for row in dataset.__getitems__(range(len(dataset)))]
