"""Record the installed release in a new folder: `python -m tests.released`. It needs PyTorch and torchdata.

With `--add`, it records only the programs that the release's folder lacks. Run that on the release's own code.
"""

import argparse
import gzip
import importlib.metadata
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import feedline as fl
from tests.released import HERE, names, read_entries, resuming
from tests.released.pipelines import PIPELINES, TORCH, brief
from tests.released.stored import FILES, plain, write_inputs


def record(name):
    """Two whole passes, and states from within a third of the first, and near the end of the second."""
    dataset, passes, states = PIPELINES[name](), [], []
    for epoch in range(2):
        rows, seen, after = iter(dataset), [], []
        for row in rows:
            seen += brief([row])
            after.append((dataset if name in TORCH else rows).state_dict())
        delivered = len(seen) - 1 if epoch else len(seen) // 3 + 1
        states.append([delivered, after[delivered - 1]])
        passes.append(seen)
    return {"passes": passes, "states": states}


def add_entries(path, wanted, make):
    entries = read_entries(path) if path.exists() else {}
    for name in wanted:
        if name not in entries:
            try:
                entries[name] = make(name)
            except fl.FeedlineError as error:
                print(f"left out {name!r}, which this release refuses: {error}")
    lines = (f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in entries.items())
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_files(release, files):
    for name, stored in FILES.items():
        (files / name).mkdir(parents=True)
        stored.write(files / name / "data")
        assert plain(list(stored.read(files / name / "data"))) == stored.rows, name
    write_inputs(files)
    release.mkdir()
    shutil.make_archive(release / "files", "zip", files)


def main():
    parser = argparse.ArgumentParser("python -m tests.released", description=__doc__)
    parser.add_argument("--add", action="store_true", help="add to the folder of a release that is recorded already")
    target = HERE / importlib.metadata.version("feedline")
    if not parser.parse_args().add and target.exists():
        sys.exit(f"{target} exists, and what a release wrote is never replaced. Raise the version, and install again")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch, resuming.own_process() as process:
        os.environ["FEEDLINE_CACHE"] = os.path.join(scratch, "cache")
        files, release = Path(scratch, "files"), Path(scratch, "release")
        if target.exists():
            shutil.copytree(target, release)
            shutil.unpack_archive(release / "files.zip", files)
        else:
            write_files(release, files)
        os.chdir(files)

        def record_states(key):
            in_layer = resuming.kind(key) == "layer"
            return process.submit(resuming.record, key).result() if in_layer else resuming.record(key)

        add_entries(release / "pipelines.json", PIPELINES, record)
        add_entries(release / "states.json.gz", resuming.keys(), record_states)
        if not (release / "names.txt").exists():
            (release / "names.txt").write_text(names.to_text(names.shown(names.current())))
        shutil.copytree(release, target, dirs_exist_ok=True)
    print(f"wrote {target}")


main()
