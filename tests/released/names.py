"""The public names, and those of them that the user docs show.

A listing maps each owner (a module, a class or a subcommand) to its members, and each of those to the keyword arguments
that it takes. `python -m released.names`, in `tests`, prints what the docs show now.
"""

import enum
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from unittest import mock

from tests.support.paths import ROOT

LAYERS = "tensorflow", "mindspore"
COMPAT = "feedline.compat."
ENVIRONMENT = "FEEDLINE_CACHE", "FEEDLINE_CACHE_GB", "FEEDLINE_THREADS"
# Programs get these from calls, so their constructors are ours to change.
MADE_BY_CALLS = {
    "BatchDataset", "Dataset", "DictIterator", "Iterator", "MapDataset", "MappableDataset", "Optional", "RaggedTensor",
    "RepeatDataset", "TupleIterator",
}  # fmt: skip


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("feedline")


def parameters(function):
    """`**` stands for any keyword."""
    return [
        "**" if each.kind is Parameter.VAR_KEYWORD else each.name
        for each in inspect.signature(function).parameters.values()
        if each.kind not in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL) and each.name not in ("self", "cls")
    ]


def attributes(kind):
    """What our own classes define, the nearest first. Other libraries' bases change with their versions."""
    return {name: value for base in reversed(kind.__mro__) if is_ours(base) for name, value in vars(base).items()}


def keywords(value):
    if inspect.isclass(value):
        if issubclass(value, enum.Enum) or value.__name__ in MADE_BY_CALLS:
            return []
        value = value.__new__ if issubclass(value, tuple) else attributes(value).get("__init__")
        return parameters(value) if inspect.isfunction(value) else []
    if isinstance(value, staticmethod | classmethod):
        value = value.__func__
    return parameters(value) if (inspect.isfunction(value) or inspect.ismethod(value)) and is_ours(value) else []


def members(kind):
    return {name: value for name, value in attributes(kind).items() if not name.startswith("_")}


def class_listing(kind):
    found = kind.__members__ if issubclass(kind, enum.Enum) else members(kind)
    return {name: keywords(value) for name, value in found.items()}


def native_objects():
    """Each public function and class by its path, with the classes that only calls give."""
    import feedline as fl
    from feedline._interop.torch import TorchDataset

    found = {
        f"{each.__name__}.{name}": getattr(each, name) for each in (fl, fl.image, fl.text) for name in each.__all__
    }
    return found | {
        "iter(Dataset)": type(iter(fl.range(0))),
        "Dataset.to_torch()": TorchDataset,
        "Vocabulary.encoder()": type(fl.text.Vocabulary([]).encoder()),
    }


def native():
    import feedline as fl

    listing = {}
    for path, value in native_objects().items():
        if not path.endswith(")"):
            owner, name = path.rsplit(".", 1)
            listing.setdefault(owner, {})[name] = keywords(value)
        if inspect.isclass(value):
            listing[path] = class_listing(value)
    for value in fl.Field("int64"), fl.CorruptRecordError("", 0, 0, ""), fl.text.Vocabulary([]):
        path = next(path for path, kind in native_objects().items() if kind is type(value))
        listing[path] |= {name: [] for name in vars(value) if not name.startswith("_")}
    listing["feedline"] |= {"__version__": []} if hasattr(fl, "__version__") else {}
    source = "".join(path.read_text("utf-8") for path in Path(fl.__file__).parent.rglob("*.py"))
    return listing | {"environment": {name: [] for name in ENVIRONMENT if f'environ.get("{name}")' in source}}


def command():
    import typer.main

    from feedline._cli import app

    listing, root = {}, typer.main.get_command(app)
    for name, subcommand in {"": root, **root.commands}.items():
        options = (each for each in subcommand.params if each.param_type_name != "argument")
        listing[f"$ feedline {name}".strip()] = {
            flag: [] for each in options for flag in each.opts + each.secondary_opts
        }
    return listing


def compat():
    """A module's names are its `__all__`, if it has one, with its submodules and what it takes over from those."""
    import feedline.compat

    for module in pkgutil.walk_packages(feedline.compat.__path__, COMPAT):
        if "._" not in module.name:
            importlib.import_module(module.name)
    modules = {path: module for path, module in sys.modules.items() if path.startswith(COMPAT) and "._" not in path}
    objects = {}
    for path, module in sorted(modules.items(), reverse=True):
        below = [names for other, names in objects.items() if other.startswith(f"{path}.")]
        names = {name: value for name, value in vars(module).items() if not name.startswith("_")}
        if module.__name__ != path:
            # It is another path to a module, and some of those are private.
            names = {
                name: value
                for name, value in names.items()
                if inspect.isclass(value) and value.__module__ == module.__name__ and "._" in module.__name__
            }
        elif hasattr(module, "__all__"):
            names = {
                name: value
                for name, value in names.items()
                if name in module.__all__
                or f"{path}.{name}" in modules
                or any(each.get(name, each) is value for each in below)
            }
        objects[path] = names
    for path, names in objects.items():
        # These modules look names up in another.
        home = path.replace(".compat.v1", "").replace(".engine.datasets", "").replace(".engine", "")
        for name in objects.get(home, ()) if home != path and modules[path].__name__ == path else ():
            if name not in names and hasattr(modules[path], name):
                names[name] = getattr(modules[path], name)
    listing, classes = {}, {}
    for path, names in sorted(objects.items()):
        listing[path] = {name: keywords(value) for name, value in names.items()}
        for name, value in sorted(names.items()):
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or COMPAT
            helper = home.split(".")[0] in ("typing", "collections", "__future__") or home.endswith("failures")
            if helper or ((isinstance(value, ModuleType) or is_ours(value)) and not home.startswith(COMPAT)):
                listing.setdefault("leaked", {})[f"{path}.{name}"] = ""
            if inspect.isclass(value):
                listing[f"{path}:{name}"] = class_listing(value)
                classes.setdefault(value, []).append(f"{path}:{name}")
    # A class's members need to be released under only one of its paths.
    listing["further paths"] = {path: "" for paths in classes.values() for path in paths[1:]}
    return {owner.removeprefix(COMPAT): names for owner, names in listing.items()}


def undocumented():
    found = {}
    for path, value in native_objects().items():
        found[path] = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
        for name, member in members(value).items() if inspect.isclass(value) else ():
            member = getattr(member, "__func__", member)
            if callable(member) or isinstance(member, property):
                found[f"{path}.{name}"] = member.__doc__
    # A dataclass that has no docstring is given its signature for one.
    return {
        path: "" for path, text in found.items() if len((text or "").split()) < 4 or text.split("(")[0].isidentifier()
    }


def survey():
    """PyTorch is never the real one here, so that the answer is the same without it."""
    torch = mock.MagicMock()
    torch.utils.data.IterableDataset = object
    sys.modules.update(dict.fromkeys(["torch", "torch.distributed", "torch.utils", "torch.utils.data"], torch))
    print(json.dumps(native() | command() | compat() | {"undocumented": undocumented()}))


def current():
    """From a new process, in which nothing has been patched or imported yet."""
    code = f"import sys; sys.path[:] = {sys.path!r}; from tests.released.names import survey; survey()"
    return json.loads(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


def code_in(page):
    return "\n".join(re.findall(r"```.*?```|`[^`]+`", page.read_text("utf-8"), re.DOTALL))


def is_shown(name, code):
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)


def is_shown_with(keyword, name, code):
    """In a call of that name, or by itself as in a table of arguments."""
    call = rf"\b{name}\((?:[^()`]|\([^()]*\))*?\b{keyword}\b"
    return keyword != "**" and re.search(rf"{call}|`{keyword}[=`]", code)


def shown(listing):
    """The part of a listing that the user docs show as code. A drop-in layer has only its own page."""
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    code = {page.stem: code_in(page) for page in pages if page.stem != "architecture"}
    native_pages = [text for stem, text in code.items() if stem not in LAYERS]
    skipped = {"leaked", "undocumented", "further paths"}
    skipped |= {path.removeprefix(COMPAT) for path in listing["further paths"]}
    found = {}
    for owner, own in listing.items():
        layer, kind = re.split("[.:]", owner)[0], owner.partition(":")[2]
        texts = [code[layer]] if layer in LAYERS else native_pages
        # A step's attributes are not shown, and a layer's other datasets repeat the methods of `Dataset`.
        if owner in skipped or owner.startswith("feedline.image.") or re.fullmatch(r"\w+Dataset", kind):
            continue
        if layer in LAYERS and not is_shown(kind or owner.split(".")[-1], texts[0]):
            continue
        for name, taken in sorted(own.items()):
            if there := [text for text in texts if name in text and is_shown(name, text)]:
                used = [each for each in taken if any(is_shown_with(each, name, text) for text in there)]
                found.setdefault(owner, {})[name] = used
    return found


def to_text(listing):
    def member(name, taken):
        return f"{name}({','.join(taken)})" if taken else name

    return "".join(f"{owner}: {' '.join(map(member, own, own.values()))}\n" for owner, own in listing.items())


def missing(text, now):
    """Each name and keyword argument in a release's text that a listing lacks."""
    for line in text.splitlines():
        owner, _, own = line.partition(": ")
        for member in own.split():
            name, *used = re.findall(r"[^(),]+", member)
            if (taken := now.get(owner, {}).get(name)) is None:
                yield f"{owner}: {name}"
            elif "**" not in taken:
                yield from (f"{owner}: {name}({each})" for each in used if each not in taken)


if __name__ == "__main__":
    print(to_text(shown(current())), end="")
