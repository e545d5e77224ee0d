"""Giving each copy of a user's function random numbers of its own."""

from __future__ import annotations

import gc
import hashlib
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from feedline._plan import nodes as n

_MOST_OBJECTS = 100_000
# A container with more items is taken for data. Touching each item would also copy its page in a forked worker.
_MOST_ITEMS = 1000
_SAMPLE = 16
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, CodeType})
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
# Their objects are searched but not their code, which leads to thousands of functions and only to global generators.
_LIBRARIES = sys.stdlib_module_names | {
    *("feedline", "jax", "numpy", "pandas", "PIL", "pyarrow", "scipy", "sklearn", "tensorflow", "torch", "transformers")
}


def reseed_generators(function: object, key: int) -> None:
    """Reseed, in place, the generators that `function` can reach and the global ones of random, NumPy and torch.

    Each new seed comes from the generator's state and the key alone. So the user's seed still matters, and generators
    that were seeded alike, as for an image and its mask, stay in step.
    """
    roots: list[Any] = [random.random, np.random.random, getattr(sys.modules.get("torch"), "default_generator", None)]
    for generator in _generators([function, *roots], _MOST_OBJECTS):
        _reseed(generator, key)


def reseed_functions(plan: n.Node, key: int) -> None:
    """Not those of sources, which must give every process the same rows."""
    callers = (node for node in plan.walk() if isinstance(node, n.Map | n.Filter | n.FlatMap))
    if functions := [node.function for node in callers if not isinstance(node, n.FilterBy)]:
        reseed_generators(functions, key)


def _reseed(generator: Any, key: int) -> None:
    def mixed(drawn: object) -> int:
        return int.from_bytes(hashlib.sha256(f"{key} {drawn}".encode()).digest(), "little")

    if isinstance(generator, np.random.BitGenerator):
        # Setting `state` would leave the seed sequence, from which `spawn` makes the same children in every copy.
        type(generator).__init__(generator, mixed(generator.random_raw(4).tolist()))
    elif isinstance(generator, np.random.RandomState):
        state: Any = generator.get_state(legacy=False)
        fresh = getattr(np.random, state["bit_generator"])(mixed(generator.bytes(32)))
        generator.set_state({**fresh.state, "has_gauss": 0, "gauss": 0.0})
    elif isinstance(generator, random.Random):
        generator.seed(mixed([generator.random() for _ in range(4)]))
    else:
        drawn = sys.modules["torch"].randint(1 << 62, (4,), generator=generator, device=generator.device)
        generator.manual_seed(mixed(drawn.tolist()) % (1 << 63))


def _generators(roots: Iterable[object], most: int, *, probing: bool = False) -> list[object]:
    """Breadth first, so that a limit on the objects visited leaves out the most distant."""
    kinds: tuple[type, ...] = (np.random.BitGenerator, np.random.RandomState, random.Random)
    kinds += (getattr(sys.modules.get("torch"), "Generator", random.Random),)
    found = []
    seen: dict[int, object] = {}
    waiting = deque([roots])
    while waiting:
        for value in waiting.popleft():
            # `isinstance` would ask a lazy proxy for its class, and so run the user's code.
            kind = type(value)
            if kind in _PLAIN or id(value) in seen or ((kind is dict or kind is list) and not value):
                continue
            seen[id(value)] = value
            if issubclass(kind, kinds):
                found.append(value)
            else:
                waiting.append(_held_by(value, probing))
            if len(seen) == most:
                return found
    return found


def _held_by(value: Any, probing: bool) -> Iterator[object]:
    kind = type(value)
    if kind is FunctionType:
        yield from _used_by(value)
    elif issubclass(kind, type):
        if not _is_library(vars(value).get("__module__", "builtins")):
            yield from (*vars(value).values(), *value.__bases__)
    elif issubclass(kind, np.random.Generator):
        yield value.bit_generator
    elif kind is np.ndarray:
        if value.dtype == object:
            yield from _sample(value.flat, probing) if value.size > _MOST_ITEMS else value.flat
    elif kind is FrameType:
        yield from list(value.f_locals.values())
    elif (base := _container(kind)) and base.__len__(value) > _MOST_ITEMS:
        yield from (kind, vars(value) if kind.__dictoffset__ else None)
        if base is dict:
            # A table of data may have had a generator added to it.
            yield from list(itertools.islice(reversed(dict.values(value)), _SAMPLE))
        yield from _sample(iter(dict.values(value)) if base is dict else base.__iter__(value), probing)
    elif not issubclass(kind, ModuleType):
        # Attributes, slots, items, and the insides of partials, methods and cells, without calling the object.
        yield from gc.get_referents(value)


def _container(kind: type) -> Any:
    return next(base for base in _CONTAINERS if issubclass(kind, base)) if issubclass(kind, _CONTAINERS) else None


def _sample(items: Iterator[object], probing: bool) -> list[object]:
    """The first items of a large container, or all if they have generators of their own."""
    first = list(itertools.islice(items, _SAMPLE))
    if not probing and len({tuple(map(id, _generators([item], 200, probing=True))) for item in first}) > 1:
        first += itertools.islice(items, _MOST_OBJECTS)
    return first


def _used_by(function: FunctionType) -> Iterator[object]:
    """What is bound to a function, and the globals and the attributes of modules that its code names."""
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    values = gc.get_referents(*function.__closure__ or ())
    if _is_library(function.__globals__.get("__name__")):
        yield from values
        return
    names = dict.fromkeys(_names(function.__code__))
    # A module that the function imports for itself is not among its globals.
    values += [space[name] for space in (function.__globals__, sys.modules) for name in names if name in space]
    modules = set()
    for value in values:  # It grows, to follow `package.module.generator`.
        if not issubclass(type(value), ModuleType):
            yield value
        elif id(value) not in modules:
            modules.add(id(value))
            space = object.__getattribute__(value, "__dict__")  # `vars` would load a lazy module.
            if not _is_library(space.get("__name__")):
                values += [space[name] for name in names if name in space]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _LIBRARIES
