"""Record the installed release in a new folder: `cd tests && python -m released`. It needs PyTorch."""

import importlib.metadata
import json
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

from released import HERE, signatures
from released.pipelines import PIPELINES, TORCH, brief, draws
from released.stored import FILES, plain, write_inputs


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


def write_lines(path, entries):
    lines = (f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    target = HERE / importlib.metadata.version("feedline")
    if target.exists():
        sys.exit(f"{target} exists, and what a release wrote is never replaced. Raise the version, and install again")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDLINE_CACHE"] = os.path.join(scratch, "cache")
        files, release = Path(scratch, "files"), Path(scratch, "release")
        for name, stored in FILES.items():
            (files / name).mkdir(parents=True)
            stored.write(files / name / "data")
            assert plain(list(stored.read(files / name / "data"))) == stored.rows, name
        write_inputs(files)
        release.mkdir()
        shutil.make_archive(release / "files", "zip", files)
        os.chdir(files)
        write_lines(release / "pipelines.json", {name: record(name) for name in PIPELINES})
        write_lines(release / "draws.json", draws())
        (release / "signatures.txt").write_text(signatures.compact(signatures.current()))
        shutil.copytree(release, target)
    print(f"wrote {target}")


main()
