"""The public names with their arguments, and whether a later set of them keeps every call to an earlier one working.

A listing maps each owner (a module, a class or a subcommand) to its members. A member's text is its parameters, the
value of a constant, an option's type and default, or nothing. `python -m released.signatures`, in `tests`, prints it.
"""

import ast
import enum
import importlib
import inspect
import json
import pkgutil
import subprocess
import sys
from inspect import Parameter
from pathlib import Path
from types import ModuleType
from unittest import mock

COMPAT = "feedline.compat."
ENVIRONMENT = "FEEDLINE_CACHE", "FEEDLINE_CACHE_GB", "FEEDLINE_THREADS"
# Programs get these from calls, so their constructors are ours to change.
MADE_BY_CALLS = {
    "BatchDataset", "Dataset", "DictIterator", "Iterator", "MapDataset", "MappableDataset", "Optional", "RaggedTensor",
    "RepeatDataset", "TupleIterator",
}  # fmt: skip
BY_POSITION = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
BY_NAME = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY


class Text(str):
    __repr__ = str.__str__


def is_plain(value):
    if isinstance(value, tuple | list):
        return type(value) in (tuple, list) and all(map(is_plain, value))
    return type(value) in (bool, int, float, str, bytes, type(None))


def is_ours(value):
    return str(getattr(value, "__module__", "")).startswith("feedline")


def value_text(value):
    """The same on every Python and NumPy, which a `repr` is not."""
    if is_plain(value):
        return ascii(value)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if hasattr(value, "__name__"):
        return value.__name__
    return ascii(repr(value)) if is_ours(value) and type(value).__repr__ is not object.__repr__ else "..."


def parameters_text(function, bound=False):
    parameters = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else Text(value_text(each.default))
        )
        for each in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters[bound and bool(parameters) and parameters[0].kind in BY_POSITION :]))


def attributes(kind):
    """What our own classes define, the nearest first. Other libraries' bases change with their versions."""
    return {name: value for base in reversed(kind.__mro__) if is_ours(base) for name, value in vars(base).items()}


def constructor_text(kind):
    if issubclass(kind, enum.Enum) or kind.__name__ in MADE_BY_CALLS:
        return ""
    if issubclass(kind, tuple):
        return parameters_text(kind.__new__, True)
    if "__init__" in attributes(kind):
        return parameters_text(attributes(kind)["__init__"], True)
    return "()" if kind.__init__ is object.__init__ and kind.__new__ is object.__new__ else ""


def member_text(value, bound=False):
    if isinstance(value, staticmethod | classmethod):
        return parameters_text(value.__func__, isinstance(value, classmethod))
    if inspect.isclass(value):
        return constructor_text(value)
    if (inspect.isfunction(value) or inspect.ismethod(value)) and is_ours(value):
        return parameters_text(value, bound)
    if isinstance(value, enum.Enum):
        return f" = {value_text(value.value)}"
    return f" = {value_text(value)}" if is_plain(value) else ""


def members(kind):
    """A class's public attributes, and the special methods that we wrote for it."""
    found = {name: value for name, value in attributes(kind).items() if not name.startswith("_")}
    for name, value in attributes(kind).items():
        special = name.startswith("__") and name not in ("__init__", "__post_init__", "__del__", "__getattr__")
        machinery = name in ("__reduce__", "__getstate__", "__setstate__", "__repr__", "__new__")
        if (
            special
            and not machinery
            and inspect.isfunction(value)
            and is_ours(value)
            and value.__code__.co_filename[0] != "<"
        ):
            found[name] = value
    return found


def class_listing(kind):
    if issubclass(kind, enum.Enum):
        return {name: member_text(value) for name, value in kind.__members__.items()}
    found = {name: "" if name[0] == "_" else member_text(value, True) for name, value in members(kind).items()}
    if issubclass(kind, BaseException):
        found |= {f"is-a-{base.__name__}": "" for base in kind.__mro__[1:-3]}
    return found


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
            listing.setdefault(owner, {})[name] = member_text(value)
        if inspect.isclass(value):
            listing[path] = class_listing(value)
            if "__call__" in listing[path]:
                listing[path] = {"__call__": member_text(value.__call__, True)}
    for value in fl.Field("int64"), fl.CorruptRecordError("", 0, 0, ""), fl.text.Vocabulary([]):
        path = next(path for path, kind in native_objects().items() if kind is type(value))
        listing[path] |= {name: "" for name in vars(value) if not name.startswith("_")}
    listing["feedline"] |= {"__version__": ""} if hasattr(fl, "__version__") else {}
    source = "".join(path.read_text("utf-8") for path in Path(fl.__file__).parent.rglob("*.py"))
    return listing | {"environment": {name: "" for name in ENVIRONMENT if f'environ.get("{name}")' in source}}


def command():
    import typer.main

    from feedline._cli import app

    listing, root = {}, typer.main.get_command(app)
    for name, subcommand in {"": root, **root.commands}.items():
        options, arguments = {}, []
        for each in subcommand.params:
            default = each.default if is_plain(each.default) else None
            if each.param_type_name == "argument":
                arguments.append(
                    f"*{each.name}" if each.nargs < 0 else each.name + ("" if each.required else f"={default!r}")
                )
                continue
            kind = "flag" if each.is_flag else "values" if each.multiple else "value"
            text = f" {kind}, {'required' if each.required else f'by default {default!r}'}"
            options |= dict.fromkeys([*each.opts, *each.secondary_opts], text)
        listing[f"$ feedline {name}".strip()] = {"arguments": f"({', '.join(arguments)})", **options}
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
        listing[path] = {name: member_text(value) for name, value in names.items()}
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
            if name[0] != "_" and (callable(member) or isinstance(member, property)):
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
    code = f"import sys; sys.path[:] = {sys.path!r}; from released.signatures import survey; survey()"
    return json.loads(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout)


def compact(listing):
    """`[b] extends a` says that b has a's members too, except for the changes that follow."""
    skipped = {
        "leaked",
        "undocumented",
        "further paths",
        *(path.removeprefix(COMPAT) for path in listing["further paths"]),
    }
    lines, written = [], {}
    for owner, own in listing.items():
        if owner in skipped or (":" in owner and not own):
            continue
        bases = {
            base: len(theirs.items() & own.items()) for base, theirs in written.items() if theirs.keys() <= own.keys()
        }
        base = max(bases, key=bases.get, default=None)
        base = base if bases.get(base, 0) > 3 else None
        lines.append(f"[{owner}] extends {base}" if base else f"[{owner}]")
        lines += [name + text for name, text in sorted(own.items()) if written.get(base, {}).get(name) != text]
        written[owner] = own
    return "\n".join(lines) + "\n"


def expand(text):
    listing = {}
    for line in text.splitlines():
        if line.startswith("["):
            owner, _, base = line[1:].partition("]")
            own = listing[owner] = dict(listing[base.removeprefix(" extends ")] if base else {})
        else:
            name = line.partition("(")[0].partition(" ")[0]
            own[name] = line.removeprefix(name)
    return listing


def parsed(text):
    """The parameters in a member's text. Each default is its source."""
    found = ast.parse(f"def f{text}: pass").body[0].args
    ordered = [(each, Parameter.POSITIONAL_ONLY) for each in found.posonlyargs]
    ordered += [(each, Parameter.POSITIONAL_OR_KEYWORD) for each in found.args]
    defaults = [None] * (len(ordered) - len(found.defaults)) + found.defaults + found.kw_defaults + [None, None]
    ordered += [(each, Parameter.KEYWORD_ONLY) for each in found.kwonlyargs]
    ordered += [(found.vararg, Parameter.VAR_POSITIONAL), (found.kwarg, Parameter.VAR_KEYWORD)]
    return [
        Parameter(each.arg, kind, default=ast.unparse(default) if default else Parameter.empty)
        for (each, kind), default in zip(ordered, defaults)
        if each
    ]


def keeps_calls(old, new):
    """Whether every call that fitted the old member fits the new one, and means the same."""
    if old == new or not old:
        return True
    if not old.startswith("(") or not new.startswith("("):
        return False
    before, after = parsed(old), parsed(new)
    places, kinds = [each for each in after if each.kind in BY_POSITION], {each.kind for each in after}
    kept = set()
    for place, was in enumerate(before):
        if was.kind in BY_POSITION:
            now = places[place] if place < len(places) else None
        elif was.kind in BY_NAME:
            now = next((each for each in after if each.name == was.name), None)
        else:
            moved = was.kind == was.VAR_POSITIONAL and len(places) > sum(each.kind in BY_POSITION for each in before)
            if was.kind not in kinds or moved:
                return False
            continue
        if now is None or was.default not in (was.empty, now.default):
            return False
        if was.kind in BY_NAME and (now.name != was.name or now.kind not in BY_NAME):
            return False
        kept.add(now.name)
    return all(
        each.name in kept or each.default is not each.empty for each in after if each.kind in BY_POSITION + BY_NAME
    )


def breaks(released, now):
    """A line for each change that would stop a program written against the released listing."""
    found = []
    for owner, own in released.items():
        theirs = now.get(owner, {})
        found += (
            [f"{owner} is gone"]
            if owner not in now
            else [f"{owner}: {name} is gone" for name in own.keys() - theirs.keys()]
        )
        found += [
            f"{owner}: {name}{text} has become {name}{theirs[name]}"
            for name, text in own.items()
            if name in theirs and not keeps_calls(text, theirs[name])
        ]
        found += [
            f"{owner}: {name} is new and required"
            for name in theirs.keys() - own.keys()
            if theirs[name].endswith(", required")
        ]
    return sorted(found)


if __name__ == "__main__":
    print(compact(current()), end="")
