"""Finds the code samples of the manual, and runs one as its reader would: alone, in a folder of data.

| Fence               | Meaning                                                                    |
| python              | A whole program                                                            |
| output              | What the program just above prints                                         |
| console             | Commands after `$ `, each with its output if that is shown                 |
| sh                  | Commands. `make` would install things and run these tests, so is a dry run |
| json title="NAME"   | The file NAME, which another block of the same page must name              |
| text                | A diagram                                                                  |

A block whose title is `examples/NAME.py` is an excerpt of that script, which has tests of its own.

The blocks of a page in `SESSIONS` run in order, in one folder and one namespace.
"""

import dataclasses
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support import doc_data
from tests.support.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SESSIONS = [ROOT / "docs" / "tutorial.md"]
RUNNABLE = "python", "console", "sh"
# A sample with one of these words is run by the test module that has the service.
_SERVICES = {"s3://": "s3", "to_ray(": "ray", "--ray": "ray", "to_tensorflow(": "tensorflow"}
_SERVICES |= {"tf.keras.": "feedline run", "init_process_group(": "torchrun", "jax.distributed": "jax"}
_SERVICES |= dict.fromkeys(["from accelerate ", "from transformers ", "import lightning"], "trainers")
_EXTRAS = "torch", "jax", "tokenizers", "pandas", "polars", "duckdb"


@dataclasses.dataclass
class Block:
    page: Path
    line: int
    kind: str
    code: str
    file_name: str | None
    output: str | None = None

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def is_excerpt(self):
        return (self.file_name or "").startswith("examples/")

    @property
    def service(self):
        return next((service for word, service in _SERVICES.items() if word in self.code), None)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    found = []
    for token in tokens(page):
        if token.type not in ("fence", "code_block"):
            continue
        if token.info == "output" and found and found[-1].kind == "python" and found[-1].output is None:
            found[-1].output = token.content
        else:
            kind, _, title = token.info.partition(" title=")
            found.append(Block(page, token.map[0] + 1, kind, token.content, title.strip('"') or None))
    return found


def runnable(page):
    return [each for each in blocks(page) if each.kind in RUNNABLE and not each.is_excerpt]


def each_sample(service=None):
    """Gives a test each `sample` that needs this service."""
    samples = [each for page in PAGES if page not in SESSIONS for each in runnable(page) if each.service == service]
    assert samples, f"no sample needs {service}"
    return pytest.mark.parametrize("sample", samples, ids=str)


def prepare(sample, folder):
    """Fills the folder with the files that the sample's page speaks of."""
    if fill := doc_data.FOR_PAGE.get(sample.page.name):
        fill(folder)
    for block in blocks(sample.page):
        if block.file_name and not block.is_excerpt:
            (folder / block.file_name).write_text(block.code, "utf-8")


def run(sample, folder, capsys, namespace=None):
    """`namespace` has the names that earlier samples have left, and gains those of this one."""
    for extra in _EXTRAS:
        if re.search(rf"\b(import |from |to_){extra}\b", sample.code):
            pytest.importorskip(extra)
    prepare(sample, folder)
    if sample.kind == "python":
        _run_program(sample, folder, capsys, {} if namespace is None else namespace)
    elif sample.kind == "sh":
        for command in sample.code.splitlines():
            _run_command(command, "", folder)
    else:
        before, *commands = re.split(r"^\$ ", sample.code, flags=re.MULTILINE)
        assert not before, "a console block starts with `$ `"
        for each in commands:
            _run_command(*each.split("\n", 1), folder)


def _run_program(sample, folder, capsys, namespace):
    program = folder / "sample.py"
    program.write_text(sample.code, "utf-8")
    capsys.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        namespace |= runpy.run_path(str(program), namespace, run_name="__main__")
    printed = capsys.readouterr().out
    assert sample.output in (None, printed), f"{sample} printed:\n{printed}"


def _run_command(command, shown, folder):
    match shlex.split(command, comments=True):
        case ["make", *arguments]:
            words, folder = ["make", "--dry-run", *arguments], ROOT
        case ["pip", "install", "."]:
            return  # Every `make` target does this.
        case ["feedline", *arguments]:
            words = [sys.executable, "-m", "feedline", *arguments]
        case _:
            pytest.fail(f"there is no way to check `{command}`")
    environment = os.environ | {"PYTHONIOENCODING": "utf-8", "COLUMNS": "120"}
    result = subprocess.run(words, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    if shown:
        assert (result.stdout + result.stderr).replace(str(folder), "/data") == shown
    else:
        assert result.returncode == 0, result.stderr
