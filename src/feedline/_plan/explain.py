"""Plans in words."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterator

from feedline._plan import facts
from feedline._plan import nodes as n


def call_name(node: n.Node) -> str:
    if isinstance(node, n.Read):
        return node.source.name
    return "shuffle" if isinstance(node, n.BufferShuffle) else re.sub(r"\B(?=[A-Z])", "_", type(node).__name__).lower()


def call_text(node: n.Node, omit: Collection[str] = ()) -> str:
    """One node, written like the call that made it."""
    if isinstance(node, n.Read):
        return f"{node.source.name}({node.source.describe()})"
    arguments = []
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        if field.name in ("input", "inputs", "kept", "written", "seeds", *omit):
            continue
        if field.name == "function":
            arguments.append(getattr(value, "__name__", type(value).__name__))
        elif field.name in ("column", "step") and not isinstance(value, int):
            arguments.append(repr(value))
        elif value is not None and value is not False and repr(value) != "None":
            arguments.append(f"{field.name}={value!r}")
    return f"{call_name(node)}({', '.join(arguments)})"


def chain_text(node: n.Node) -> str:
    """A whole plan on one line."""
    if isinstance(node, n.Unary):
        return f"{chain_text(node.input)}.{call_text(node)}"
    if isinstance(node, n.Combined):
        name, arguments = call_text(node)[:-1].split("(", 1)
        return f"{name}([{', '.join(map(chain_text, node.inputs))}]{', ' + arguments if arguments else ''})"
    return call_text(node)


def outline(node: n.Node, depth: int = 0) -> Iterator[tuple[n.Node, str]]:
    """Each node with its line, in the order that rows flow. The inputs of a combination are indented above it."""
    for child in node.children:
        yield from outline(child, depth + isinstance(node, n.Combined))
    yield node, "  " * depth + call_text(node)


def explain(plan: n.Node) -> str:
    return "\n".join(f"{line}  # {how}" if (how := _how(node)) else line for node, line in outline(plan))


def _how(node: n.Node) -> str:
    match node:
        case n.Read():
            return "can seek" if facts.seekable(node) else "cannot seek"
        case n.Shuffle():
            return "over all rows, on row numbers" if facts.seekable(node) else "in windows, as its input cannot seek"
        case n.Shard() | n.Skip() | n.Split():
            return "on row numbers" if facts.seekable(node) else "reads the rows that it leaves out"
        case n.Map() if node.workers:
            return f"ahead of use, on {'processes' if node.processes else 'threads'}"
        case n.Map() | n.Filter() | n.FlatMap():
            return "a row at a time, on demand"
        case n.Transform() | n.Compute():
            return "whole blocks, on all cores"
    return ""
