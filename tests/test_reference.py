"""The reference is built from docstrings and from the command's help, so those must explain every public argument."""

import inspect
import re

import pytest
import typer.main

from docs.hooks import public_api
from feedline._cli import app
from tests.support.paths import ROOT

NAMES = public_api.public_names()


def unexplained(function, docstring):
    """The arguments that have no line of their own under `Args:`."""
    section = re.search(r"^Args:\n((?: +.*\n?)+)", inspect.cleandoc(docstring or ""), re.MULTILINE)
    explained = re.findall(r"^    \**(\w+): +\S", section[1], re.MULTILINE) if section else []
    return [name for name in inspect.signature(function).parameters if name not in ("self", "cls", *explained)]


def entries(path, value):
    """The name, the function (None if there is nothing to call) and the docstring of each entry in the reference."""
    if not inspect.isclass(value):
        yield path, value, value.__doc__
        return
    yield path, value.__init__ if public_api.has_constructor(value) else None, value.__doc__
    ours = [base for base in reversed(value.__mro__) if base.__module__.startswith("feedline")]
    members = {} if issubclass(value, Exception) else {name: each for base in ours for name, each in vars(base).items()}
    for name in public_api.shown_members(value.__name__, members):
        member = getattr(members.get(name), "__func__", members.get(name))
        if inspect.isfunction(member) or isinstance(member, property):
            yield f"{path}.{name}", member if inspect.isfunction(member) else None, member.__doc__


@pytest.mark.parametrize("path", [*NAMES, *public_api.RETURNED])
def test_every_public_argument_is_explained(path):
    if "torch" in path:
        pytest.importorskip("torch")
    missing = []
    for name, function, docstring in entries(path, public_api.resolve(path)):
        missing += [] if docstring else [f"{name} has no docstring"]
        missing += [f"{name}({each}=)" for each in unexplained(function, docstring)] if function else []
    assert not missing, f"explain these under `Args:` in their docstrings: {', '.join(missing)}"


def test_an_argument_is_not_explained_by_a_mention_elsewhere():
    docstring = "Uses `size`.\n\nArgs:\n    *names: Some\n        size: names.\n    seed:\n\nReturns:\n    size: It.\n"
    assert unexplained(lambda size, *names, seed: None, f"\n{docstring}") == ["size", "seed"]


def test_every_public_name_has_a_page():
    for path, value in NAMES.items():
        assert (ROOT / "docs" / "reference" / f"{public_api.page_of(path, value)}.md").exists(), path


def test_every_flag_of_the_command_is_explained():
    root = typer.main.get_command(app)
    commands = {"feedline": root, **root.commands}
    assert not [f"{name} {each.name}" for name, command in commands.items() for each in command.params if not each.help]
