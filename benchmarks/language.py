"""Tokenizing beside the tokenizer's own batch calls, and the rate and fill of each way to pack.

Run it with the path of a tokenizer.json, such as GPT-2's. The text is the source of Python's standard library.
"""

import argparse
import sysconfig
import tempfile
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import feedline as fl

LENGTHS = {
    "web pages, log-normal": (2048, lambda rng, count: rng.lognormal(6.2, 1.1, count)),
    "short chats": (512, lambda rng, count: rng.gamma(3, 60, count) + 20),
    "uniform up to a row": (2048, lambda rng, count: rng.integers(1, 2049, count)),
    "normal, 300 and 60": (1024, lambda rng, count: rng.normal(300, 60, count)),
    "normal, 700 and 150": (2048, lambda rng, count: rng.normal(700, 150, count)),
    "uniform, 500 to 900": (2048, lambda rng, count: rng.integers(500, 901, count)),
}
METHODS = {"sequential": {}, "split": {"split": True}, "best_fit": {"method": "best_fit"}}


def report(name: str, tokens: int, work, note: str = "") -> None:
    """The best of three runs."""
    walls, cpus = [], []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    print(f"{name:44} {tokens / min(walls) / 1e6:8.2f} M tokens/s {tokens / min(cpus) / 1e6:8.2f} for each core {note}")


def drain(items) -> None:
    for _ in items:
        pass


def passages(characters: int, size: int) -> list[str]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = "".join(path.read_text(errors="replace") for path in files)[:characters]
    return [text[start : start + size] for start in range(0, len(text), size)]


def tokenizing(path: str, texts: list[str], name: str) -> None:
    tokenizer = Tokenizer.from_file(path)
    batches = [texts[start : start + 1000] for start in range(0, len(texts), 1000)]
    ds = fl.from_arrays({"text": texts}).transform("text", fl.text.Tokenize(path)).batch(64, ragged="text")
    tokens = sum(len(batch["text"].values) for batch in ds)
    for encode in tokenizer.encode_batch, tokenizer.encode_batch_fast:
        report(f"{name}: {encode.__name__}", tokens, lambda f=encode: drain(e.ids for b in batches for e in f(b)))
    report(f"{name}: Tokenize", tokens, lambda: drain(ds))


def packing(name: str, folder: Path) -> None:
    (width, draw), rng = LENGTHS[name], np.random.default_rng(0)
    lengths = np.maximum(draw(rng, 40_000).astype(int), 1)
    ids = np.split(rng.integers(0, 50_000, lengths.sum()), lengths.cumsum()[:-1])
    fl.from_arrays({"ids": ids}).write_tfrecord(folder / "ids.tfrecord")
    documents = fl.read_tfrecord(folder / "ids.tfrecord", {"ids": "int64[?]"}).shuffle(seed=0)
    for method, options in METHODS.items():
        ds = documents.pack("ids", width, **options).batch(16)
        fill = lengths.sum() / sum(batch["ids"].size for batch in ds)
        report(f"{name}: {method}", lengths.sum(), lambda ds=ds: drain(ds), f"{fill:7.1%} full")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", nargs="?", help="without one, only packing is timed")
    parser.add_argument("--characters", type=int, default=4_000_000)
    flags = parser.parse_args()
    for size in (3000, 100) if flags.tokenizer else ():
        tokenizing(flags.tokenizer, passages(flags.characters, size), f"{size} characters")
    for name in LENGTHS:
        with tempfile.TemporaryDirectory() as folder:
            packing(name, Path(folder))


if __name__ == "__main__":
    main()
