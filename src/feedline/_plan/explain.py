"""Plans in words."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from feedline._plan import nodes as n
from feedline._plan import properties
from feedline.errors import printable


def key_text(node: n.Node, omit: Collection[str] = (), before: Collection[str] = (), **after: object) -> str:
    """A node's key and arguments, written like a call. Those whose names start with an underscore go by position."""
    arguments = [
        repr(value) if name.startswith("_") else f"{name}={value!r}"
        for name, value in (node.arguments() | after).items()
        if name not in omit and value is not False and repr(value) != "None"
    ]
    return f"{node.key}({', '.join([*before, *arguments])})"


def call_text(node: n.Node) -> str:
    """One node, written like the call that made it."""
    if isinstance(node, n.Read):
        return printable(f"{node.source.name}({node.source.describe()})")
    function = node.function if isinstance(node, n.Map | n.Filter | n.FlatMap | n.Pick) else None
    names = (
        []
        if function is None or isinstance(node, n.FilterBy)
        else [getattr(function, "__name__", type(function).__name__)]
    )
    shown = {name: value for name, value in vars(node).items() if name in ("workers", "processes", "path")}
    return printable(key_text(node, (), names, **shown))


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
            return "can seek" if node.seekable else "can seek to spans" if node.source.has_spans else "cannot seek"
        case n.Shuffle() if node.over_spans:
            return "spans, and then the rows in each window of them"
        case n.Shuffle():
            return (
                "in windows of its input, as it comes" if node.strategy == "window" else "over all rows, on row numbers"
            )
        case n.Mix(by_position=True):
            return "on row numbers"
        case n.EvenSteps():
            return "cuts its last batches, or leaves some out, to end with the other ranks"
        case n.Exchange():
            return "passes batches between ranks, so that they end together"
        case n.Numbered():
            return "later steps draw by position"
        case n.Shard() | n.Skip() | n.Stride() | n.Split():
            return "on row numbers" if properties.seekable(node) else "reads the rows that it leaves out"
        case n.Transform() | n.Compute() | n.FilterBy():
            return "whole blocks, on all cores"
        case n.Map() if node.workers:
            return f"ahead of use, on {'processes' if node.processes else 'threads'}"
        case n.Map() | n.Filter(on_blocks=False) | n.FlatMap():
            return "a row at a time, on demand"
        case n.Replay():
            return "resumes by reading its input from the start"
    return ""
