"""The public names, and the page of the reference that shows each. The site and the tests both read this."""

import inspect
from importlib import import_module

MODULES = "feedline", "feedline.errors", "feedline.image", "feedline.text", "feedline.ext", "feedline.compat"
# These have no public name, so the reference heads them by their class's name alone.
RETURNED = "feedline._runtime.iterator.DatasetIterator", "feedline._interop.torch.dataset.TorchDataset"

# Programs get these from calls, so their constructors are not public.
_MADE_BY_CALLS = {
    "Block", "BlockSizer", "Dataset", "DatasetIterator", "Expr", "Fault", "FileIndex", "RecordIndex", "Records",
    "RowRandom", "TorchDataset",
}  # fmt: skip
# The engine shares these classes with programs. Their other members are for the engine alone.
_MEMBERS = {
    "Block": [],
    "BlockSizer": ["next_rows"],
    "Chunk": ["damaged"],
    "Field": ["dtype"],
    "FileIndex": ["add", "extend", "add_damage", "until_damage"],
    "RecordIndex": [],
    "RecordSource": ["index_file", "record_index"],
    "RecordTable": [],
    "Records": ["row_ids", "corrupt"],
    "ScanSource": ["scan", "count_parts", "slow_to_scan"],
    "Source": ["name", "schema", "paths", "classes", "index_key", "skips_damage", "options", "project", "row_ids"],
    "Table": ["length", "row_bytes", "read"],
    "TableSource": ["open_table"],
    **{name: [] for name in ("CutMix", "MixUp", "MixUpOrCutMix")},
}
_SPECIAL_METHODS = {"Dataset": ["__iter__", "__len__", "__getitem__"]}


def resolve(path):
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def public_names():
    """Each public function and class, under the first path that leads to it."""
    paths = {}
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", None) or sorted(vars(module)):
            if not name.startswith("_") and callable(value := getattr(module, name)):
                paths.setdefault(value, f"{module.__name__}.{name}")
    return {path: value for value, path in paths.items()}


def page_of(path, value):
    module, _, name = path.rpartition(".")
    if module != "feedline":
        return module.removeprefix("feedline.")
    if value.__module__ == "feedline.errors":
        return "errors"
    if name.startswith(("read_", "from_")) or name in ("range", "infer_schema"):
        return "sources"
    if value.__module__.startswith("feedline._expr"):
        return "expressions"
    if value.__module__.startswith("feedline._api.tools") or name.endswith(("Writer", "Fault")):
        return "files"
    return "columns" if value.__module__.startswith("feedline._columns") else "dataset"


def has_constructor(kind):
    """Whether the class has arguments of its own for programs to pass. Errors share those of their base."""
    if issubclass(kind, Exception):
        return "__init__" in vars(kind) or kind.__name__ in ("FeedlineError", "FeedlineWarning")
    made_by_calls = kind.__name__ in _MADE_BY_CALLS or kind.__name__.endswith("Result")
    return not made_by_calls and inspect.isfunction(kind.__init__)


def shown_members(class_name, members):
    """Those of a class's members, given by name, that are public."""
    special = _SPECIAL_METHODS.get(class_name, ())
    public = [name for name in members if not name.startswith("_") or name in special]
    return _MEMBERS.get(class_name, public)
