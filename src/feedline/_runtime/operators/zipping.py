"""`zip`, which must not pair rows that do not belong together."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from feedline._columns.block import Block, CheckpointFn, State
from feedline._columns.column import Array
from feedline._columns.row_ids import records_of
from feedline._plan import nodes as n
from feedline._plan import properties
from feedline._plan.column_names import check_distinct
from feedline._plan.explain import chain_text
from feedline._protocols.table import FunctionTable, Table
from feedline._runtime.operators.combining import open_cursors
from feedline._runtime.stream import InputCursor, Opener, Stream
from feedline.errors import PlanError


def zipped(node: n.Zip, openers: Sequence[Opener], state: State) -> Stream:
    return _zip_cursors(node, open_cursors(openers, state), _paired(node))


def zip_tables(node: n.Zip, tables: Sequence[Table]) -> Table:
    lengths = {tables[number].length: number for number in _paired(node)}
    if len(lengths) > 1:
        shorter, longer = min(lengths), max(lengths)
        raise _unequal(node, lengths[shorter], lengths[longer], f" ({shorter:,} and {longer:,})")

    def read(positions: Array) -> Stream:
        return _zip_cursors(node, [InputCursor(iter(table.read(positions)), None) for table in tables], [])

    return FunctionTable(min(each.length for each in tables), read, sum(each.row_bytes for each in tables))


def _paired(node: n.Zip) -> list[int]:
    """The inputs that must have a row for each of the others' rows."""
    numbers = [number for number, each in enumerate(node.inputs) if node.strict and not properties.endless(each)]
    sources = (source for each in node.inputs for source in properties.sources(each))
    if len(numbers) > 1 and (gap := next(filter(None, (source.gap() for source in sources)), None)):
        raise gap
    return numbers


def _unequal(node: n.Zip, shorter: int, longer: int, lengths: str = "") -> PlanError:
    return PlanError(
        f"the inputs of zip() differ in length{lengths}, so their rows may not belong together: "
        f"{chain_text(node.inputs[shorter]):.200} ends before {chain_text(node.inputs[longer]):.200}",
        "To end with the shortest, pass strict=False",
    )


def _zip_cursors(node: n.Zip, cursors: list[InputCursor], paired: list[int]) -> Stream:
    skipped = [0] * len(cursors)
    while True:
        for number, cursor in enumerate(cursors):
            for row in cursor.fill():
                skipped[number] += 1
                yield row
            if cursor.ready is None:
                for other in paired if number in paired else ():
                    yield from cursors[other].fill()
                    if cursors[other].ready is not None:
                        raise _unequal(node, number, other)
                return
        rows = min(len(cursor.ready or ()) for cursor in cursors)
        pieces = [cursor.pop(rows) for cursor in cursors]
        block = next((piece for piece in pieces if piece.error is not None), None)
        if block is None:
            if len({skipped[number] for number in paired}) > 1:
                _check_same_records([pieces[number] for number in paired])
            check_distinct(name for piece in pieces for name in piece.stored)
            block = pieces[0].with_columns({name: each for piece in pieces for name, each in piece.stored.items()})
        yield block.with_checkpoint(partial(_zip_state, [piece.checkpoint for piece in pieces]))


def _check_same_records(pieces: list[Block]) -> None:
    for piece in pieces[1:]:
        if len(wrong := (records_of(piece.row_ids) != records_of(pieces[0].row_ids)).nonzero()[0]):
            raise PlanError(
                f"a row was skipped in one input of zip() and not in another, so {pieces[0].where(wrong[0])} would be "
                f"paired with {piece.where(wrong[0])}",
                "Put skip_errors() after zip(), which leaves out both",
                "or pass strict=False",
            )


def _zip_state(checkpoints: list[CheckpointFn], rows: int) -> State:
    return {"inputs": [checkpoint(rows) for checkpoint in checkpoints]}
