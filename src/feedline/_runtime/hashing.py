"""A digest of all that decides what a function returns: its code, and every value and function that it can reach.

An installed library counts by its name and version. Code that reads from outside the process has no digest.
"""

from __future__ import annotations

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.util
import itertools
import logging
import os
import re
import sys
import sysconfig
import types
import warnings
import zlib
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from feedline._io.files import store_for
from feedline._protocols.source import Source

_STANDARD = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)), "<frozen ")
_READS_OUTSIDE = re.compile(
    r"(url)?open\w*|load(_\w+|txt|mat)?|\w*(?<!th)(?<!sp)read(_\w+|lines?)?|from_?(file|pretrained)|genfromtxt"
    r"|memmap|\w*File|\w*Reader"
    r"|environ|getenv|argv|i?r?glob|listdir|scandir|iterdir|walk|exists|is_?file|stat|getsize|connect|execute|fetch\w*"
    r"|eval|exec|globals|import_module|__import__|input|requests|httpx|boto3|socket|subprocess"
)
_NOT_STATE = {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_NOT_STATE |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__", "__parameters__"}
_NOT_STATE |= {"__annotate_func__", "__annotations_cache__"}
# These hold addresses, and follow from a model's fields and methods.
_NOT_STATE |= {f"__pydantic_{name}__" for name in ("core_schema", "validator", "serializer", "parent_namespace")}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_CELL_LOADS = ("LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_T = TypeVar("_T")


class NoDigest(Exception):
    """Says what keeps a value from having a digest."""


class Arbitrary(int):
    """A serial number, or a seed that nobody chose. Rows made with any other are as good, so it does not count."""


def reads_files(reader: _T, name: str, paths: list[str] | None = None) -> _T:
    """Tags one of feedline's own functions or objects, with the files that it reads if they are known."""
    vars(reader)["_reads_files"] = name, paths
    return reader


def file_time(name: str) -> object:
    store = store_for(name)
    return store.version(name).inode if store.exact_versions else os.path.isfile(name) and os.path.getmtime(name)


def value_digest(value: object, *, may_read: bool = False) -> str:
    """With `may_read`, the caller knows which files the value's code reads, as a source's `paths` tell."""
    try:
        return _Hasher(may_read).digest(value)
    except RecursionError:
        raise NoDigest("it holds objects that are nested too deeply") from None


def array_bytes(array: np.ndarray) -> Iterator[bytes]:
    """Its type, its shape and then its values, a few megabytes at a time."""
    yield f"{array.dtype}{array.shape}".encode()
    array = np.atleast_1d(array)
    rows = max(1, (4 << 20) // max(array[:1].nbytes, 1))
    yield from (array[start : start + rows].tobytes() for start in range(0, len(array), rows))


def _is_installed(path: str | None) -> bool:
    return path is not None and (path.startswith(_STANDARD) or bool(re.search(r"(site|dist)-packages", path)))


def _in_library(module: str | None) -> bool:
    found = sys.modules.get(module or "")
    if found is None or module == "__main__":
        return False
    return (
        _is_installed(getattr(found, "__file__", None)) or found.__name__.partition(".")[0] in sys.stdlib_module_names
    )


def _library_name(module: str, name: str = "") -> str:
    package = module.partition(".")[0]
    version = "" if package == "feedline" else getattr(sys.modules.get(package), "__version__", "")
    return f"{module} {version} {name}"


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        yield from _instructions(constant) if isinstance(constant, types.CodeType) else ()


class _Hasher:
    def __init__(self, may_read: bool) -> None:
        self._may_read = may_read
        self._hash = hashlib.blake2b(digest_size=16)
        self._seen: dict[int, tuple[int, object]] = {}

    def digest(self, value: object) -> str:
        self._add(value)
        return self._hash.hexdigest()

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in (int, float, complex, bool, str, bytes, range, type(None), type(...)):
            data = value if kind is bytes else (hex(value) if kind is int else ascii(value)).encode()
            self._hash.update(b"%s %d %s" % (kind.__name__.encode(), len(data), data))
        elif kind is Arbitrary:
            self._hash.update(b"arbitrary")
        elif kind is not tuple and id(value) in self._seen:
            self._hash.update(b"again %d" % self._seen[id(value)][0])
        else:
            if kind is not tuple:
                self._seen[id(value)] = len(self._seen), value
            parts = [*_files_read(value), *self._parts(value)]
            self._hash.update(b"%s %d" % (kind.__name__.encode(), len(parts)))
            for part in parts:
                self._add(part)

    def _parts(self, value: Any) -> Iterator[object]:
        kind = type(value)
        if kind in (tuple, list):
            yield from value
        elif kind in (dict, types.MappingProxyType):
            yield from value.items()
        elif kind in (set, frozenset):
            yield from sorted(map(value_digest, value))
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            yield from map(zlib.crc32, array_bytes(np.asarray(value)))
            yield getattr(value, "mask", None)
        elif kind is types.CodeType:
            yield from (value.co_code, value.co_names, value.co_varnames, value.co_consts)
        elif kind is types.FunctionType:
            yield from _function_parts(value, self._may_read)
        elif kind is types.MethodType:
            yield from (value.__func__, value.__self__)
        elif isinstance(value, type):
            yield from _class_parts(value)
        elif isinstance(value, types.ModuleType):
            yield from _module_parts(value, None)
        else:
            yield from _object_parts(value)


def _files_read(value: object) -> Iterator[object]:
    if isinstance(value, Source):
        yield from ((sampled, file_time(name)) for name, sampled in value.fingerprints())
        yield from map(file_time, value.folder_files())
    elif isinstance(value, types.FunctionType) or type(value).__module__.startswith("feedline."):
        name, paths = getattr(value, "__dict__", {}).get("_reads_files", ("", []))
        if paths is None:
            raise NoDigest(f"it uses {name} on files that are named only as it runs")
        yield from ((os.path.getsize(path), file_time(path)) for path in paths if os.path.isfile(path))


def _function_parts(function: types.FunctionType, may_read: bool) -> Iterator[object]:
    code = function.__code__
    bound: dict[str, object] = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # The variable has no value yet.
            bound[name] = cell.cell_contents
    if _is_installed(code.co_filename):
        if not may_read and not code.co_filename.startswith(_STANDARD[1]):
            _check_name(function.__name__, "it")
        yield from (_library_name(function.__globals__.get("__name__", ""), function.__qualname__), bound)
        return
    instructions = list(_instructions(code))
    names = [each.argval for each in instructions if each.opcode in dis.hasname]
    for name in () if may_read else _outside_names(instructions, function.__globals__):
        _check_name(name, function.__name__)
    yield from (code, function.__defaults__, function.__kwdefaults__, vars(function))
    for value, by_member in _values_read(instructions, bound, function.__globals__):
        yield from _module_parts(value, names) if by_member and isinstance(value, types.ModuleType) else (value,)
    for name in (each.argval.partition(".")[0] for each in instructions if each.opname == "IMPORT_NAME"):
        spec = importlib.util.find_spec(name) if name and name not in sys.stdlib_module_names else None
        if name not in sys.stdlib_module_names and not (spec and _is_installed(spec.origin)):
            raise NoDigest(f"{function.__name__} imports {name or 'a module'} as it runs")
        yield spec and spec.origin and os.path.getmtime(spec.origin)


def _outside_names(instructions: list[dis.Instruction], scope: dict[str, object]) -> Iterator[str]:
    """All names but those of the user's globals, which are looked into, and of an `open` that is for writing."""
    opening = False
    for each, following in itertools.pairwise(instructions):
        if each.opname == "LOAD_CONST" and each.argval in ("a", "w", "ab", "wb"):
            opening &= not re.match("(PRE)?CALL|KW_NAMES|LOAD_CONST", following.opname)
        elif each.opcode in dis.hasname:
            own, name = scope.get(each.argval) if each.opname in _GLOBAL_LOADS else None, each.argval
            if isinstance(own, types.BuiltinFunctionType) or (isinstance(own, type) and _in_library(own.__module__)):
                name = own.__name__
            elif not isinstance(own, types.ModuleType | None):
                continue
            if name != "open" or opening:
                yield name
            opening |= name == "open"
    yield from ["open"] * opening


def _values_read(
    instructions: list[dis.Instruction], bound: dict[str, object], scope: dict[str, object]
) -> list[tuple[object, bool]]:
    """Each with whether only its attributes are used. A list that is only appended to, such as a log, is left out."""
    found = {}
    for each, following in itertools.pairwise(instructions):
        variables = scope if each.opname in _GLOBAL_LOADS else bound if each.opname in _CELL_LOADS else {}
        if variables and each.argval in variables:
            value = variables[each.argval]
            if type(value) is not list or following.argval != "append" or following.opcode not in dis.hasname:
                by_member = following.opname in _ATTRIBUTE_LOADS
                found[each.opname, each.argval, by_member] = value, by_member
    return list(found.values())


def _check_name(name: str, user: str) -> None:
    if _READS_OUTSIDE.fullmatch(name):
        raise NoDigest(f"{user} uses {name}, so it may read from outside the program")


def _class_parts(kind: type) -> Iterator[object]:
    if _in_library(kind.__module__) and getattr(sys.modules[kind.__module__], kind.__name__, None) is kind:
        yield _library_name(kind.__module__, kind.__qualname__)
    elif not kind.__flags__ & (1 << 9):  # It is written in C.
        yield kind.__qualname__
    else:
        yield from (kind.__qualname__, kind.__bases__, type(kind))
        yield from ((name, member) for name, member in vars(kind).items() if name not in _NOT_STATE)


def _module_parts(
    module: types.ModuleType, names: list[str] | None, within: tuple[object, ...] = ()
) -> Iterator[object]:
    """Of the user's own module, the members that some code names."""
    if _in_library(module.__name__):
        yield _library_name(module.__name__)
        return
    if names is None:
        raise NoDigest(f"it holds the module {module.__name__}")
    for member in (vars(module)[name] for name in dict.fromkeys(names) if name in vars(module)):
        if not isinstance(member, types.ModuleType):
            yield member
        elif member is not module and member not in within:
            yield from _module_parts(member, names, (*within, module))


def _object_parts(value: Any) -> Iterator[object]:
    if isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, property):
        yield value.fget
    elif isinstance(value, functools.cached_property):
        yield value.func
    elif isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)"):
        raise NoDigest("it holds a function from np.frompyfunc, whose code cannot be read")
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.TypedStorage | torch.UntypedStorage):
        with warnings.catch_warnings():  # Tensors still pickle as a TypedStorage, whose methods are deprecated.
            warnings.simplefilter("ignore")
            storage = value.untyped().cpu()  # Its own pickle holds its address.
        yield from (str(getattr(value, "dtype", "")), torch.empty(0, dtype=torch.uint8).set_(storage).numpy())
    elif isinstance(value, logging.Logger | types.MemberDescriptorType | types.GetSetDescriptorType):
        return
    elif isinstance(value, os.PathLike) and os.path.isfile(value):
        yield from (os.fspath(value), os.path.getsize(value), os.path.getmtime(value))
    else:
        yield from (type(value), getattr(value, "__dict__", {}).get("__wrapped__"))
        if not _in_library(getattr(getattr(type(value), "__getstate__", None), "__module__", "builtins")):
            yield getattr(value, "__dict__", None)  # What the user's class keeps out of a pickle counts too.
        try:
            reduced = copyreg.dispatch_table.get(type(value), lambda each: each.__reduce_ex__(4))(value)
        except Exception:
            raise NoDigest(f"it holds a {type(value).__name__}, whose content cannot be read") from None
        if isinstance(reduced, str):
            yield _library_name(getattr(value, "__module__", None) or "", reduced)
        else:
            yield from (tuple(part) if isinstance(part, Iterator) else part for part in reduced[1:])
