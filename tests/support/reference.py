"""A naive executor: each operation as a few lines over Python lists.

A plan is `(name, inputs, arguments)`. Only the definition of the seeded orders is shared with the engine.
"""

import itertools
import zlib
from typing import NamedTuple

import numpy as np

from feedline._columns.counter_rng import Permutation, below, derive_seed, random_permutation, uniform

ERROR_ROW = "fault"
ONE_TO_ONE = {"map", "failing_map", "transform", "with_columns", "failing_expr", "select", "prefetch"}
COMPRESSED = {"gzip", "zlib", "zstd", "xz", "jsonl.gz", "parquet", "damaged", "cut"}
STREAMS = COMPRESSED | {"generator", "filter", "flat_map", "skip_errors", "buffer", "bucket", "pack", "unbatch", "mix"}
STREAMS |= {"filter_by", "span_shuffle", "budget"}


class Plan(NamedTuple):
    name: str
    inputs: tuple
    arguments: tuple


def source_row(number):
    return {"id": number, "v": list(range(number, number + number % 5))}


def seekable(plan):
    return plan.name == "cache" or (plan.name not in STREAMS and all(map(seekable, plan.inputs)))


def has_spans(plan, in_order=False):
    """Whether its rows can be had by position, if only at the price of a span for each."""
    if plan.name in COMPRESSED or seekable(plan):
        return True
    passes = ONE_TO_ONE | {"concat", "repeat", "epoch", "skip", "split"} | (set() if in_order else {"shuffle"})
    in_order = in_order or plan.name in ("skip", "split")
    return plan.name in passes and all(has_spans(each, in_order) for each in plan.inputs)


def reordered(plan):
    fixes = plan.name in ("epoch", "cache", "split")
    return not fixes and (plan.name in ("shuffle", "buffer", "mix") or any(map(reordered, plan.inputs)))


def placed(plan, barred=(), fixed=False):
    """A full shuffle acts beneath row-wise stages, and on the joined inputs of a mixture.

    It goes by spans unless one of some later stages bars that. So few rows then come in the order of plain files.
    """
    lifted = {"shuffle", "cache"} if plan.name in ("part", "shard") else set()
    if plan.name in ("take", "skip") and (fixed or not reordered(plan)):
        lifted = {"shuffle", "cache", "split"}
    bars = set(barred) - lifted | {plan.name} & {"shuffle", "cache", "split", "zip", "stride"}
    inputs = tuple(placed(each, bars, fixed or plan.name in ("epoch", "cache", "split")) for each in plan.inputs)
    return _sunk(plan._replace(inputs=inputs), not barred) if plan.name == "shuffle" else plan._replace(inputs=inputs)


def _sunk(shuffle, by_spans):
    (under,) = shuffle.inputs
    if under.name in ONE_TO_ONE | {"filter", "filter_by", "skip_errors"}:
        return under._replace(inputs=(_sunk(shuffle._replace(inputs=under.inputs), by_spans),))
    if under.name in ("mix", "interleave") and all(map(has_spans if by_spans else seekable, under.inputs)):
        under = Plan("concat", under.inputs, ())
    if by_spans and has_spans(under) and not seekable(under):
        return Plan("span_shuffle", (_as_stored(under),), shuffle.arguments)
    return shuffle._replace(inputs=(under,))


def _as_stored(plan):
    """Without the shuffles that only reorder whole inputs."""
    if plan.name == "shuffle":
        return _as_stored(plan.inputs[0])
    passes = plan.name in ONE_TO_ONE | {"concat", "repeat", "epoch"}
    return plan._replace(inputs=tuple(map(_as_stored, plan.inputs))) if passes else plan


def run(plan, epoch):
    """The rows of one epoch as plain lists and numbers, with FAULT for each row that raises."""
    return _run(placed(plan), epoch, False)


def _run(plan, epoch, skips_errors):
    name, arguments = plan.name, plan.arguments
    if not plan.inputs:
        first, count = arguments
        return [source_row(number) for number in range(first, first + count)]
    if name == "repeat":
        (count,) = arguments
        return [row for turn in range(count) for row in _run(plan.inputs[0], epoch * count + turn, skips_errors)]
    inner_epoch = {"epoch": arguments[0] if arguments else 0, "cache": 0, "split": 0}.get(name, epoch)
    inputs = [_run(each, inner_epoch, skips_errors or name == "skip_errors") for each in plan.inputs]
    rows = inputs[0]
    if name in ("concat", "zip", "interleave", "mix"):
        return _combine(name, inputs, arguments, epoch)
    if name == "span_shuffle" or (name == "shuffle" and seekable(plan)):
        order = Permutation(len(rows), derive_seed("shuffle", arguments[0], epoch))(np.arange(len(rows)))
        return [rows[place] for place in order]
    if name in BUFFERING:
        return _bypassing_errors(lambda good: BUFFERING[name](good, epoch, *arguments), rows, skips_errors)
    if name in BY_POSITION:
        return BY_POSITION[name](rows, *arguments)
    return [each for row in rows for each in ([ERROR_ROW] if row is ERROR_ROW else BY_ROW[name](row, *arguments))]


def _bypassing_errors(operation, rows, skips_errors):
    """The rows before a fault come out before it. A fault that will be skipped comes at no particular place."""
    if skips_errors:
        return operation([row for row in rows if row is not ERROR_ROW]) + [ERROR_ROW] * rows.count(ERROR_ROW)
    result = []
    for is_fault, group in itertools.groupby(rows, lambda row: row is ERROR_ROW):
        result += (list if is_fault else operation)(list(group))
    return result


def _combine(name, inputs, arguments, epoch):
    if name == "concat":
        return [row for rows in inputs for row in rows]
    if name == "zip":
        return [ERROR_ROW if ERROR_ROW in (a, b) else {"id": a["id"], "v": b["v"]} for a, b in zip(*inputs)]
    if name == "interleave":
        return [row for turn in itertools.zip_longest(*inputs) for row in turn if row is not None]
    weights, seed = list(arguments[0]), derive_seed("mix", arguments[1], epoch)
    result, left = [], [list(rows) for rows in inputs]
    if arguments[2:]:
        return _mix_by_tokens(left, weights, seed, arguments[2])
    for draw in itertools.count():
        if not any(weights):
            return result
        point = uniform(np.array([draw]), seed)[0] * sum(weights)
        chosen = next(number for number, edge in enumerate(itertools.accumulate(weights)) if point < edge)
        if left[chosen]:
            result.append(left[chosen].pop(0))
        else:
            weights[chosen] = 0


def _mix_by_tokens(inputs, weights, seed, column):
    taken, tokens, result = [0] * len(inputs), [0] * len(inputs), []

    def length(number):
        return len(value) if isinstance(value := inputs[number][taken[number]][column], list) else value

    def due(number):
        jitter = sum(uniform(np.arange(4) + 4 * taken[number], derive_seed(seed, number))) - 1.5
        return (tokens[number] + jitter * length(number)) / weights[number]

    while live := [number for number, rows in enumerate(inputs) if taken[number] < len(rows)]:
        chosen = min(live, key=due)
        result.append(inputs[chosen][taken[chosen]])
        tokens[chosen] += length(chosen)
        taken[chosen] += 1
    return result


def _shuffle_window(rows, epoch, seed):
    return [rows[place] for place in random_permutation(len(rows), derive_seed(derive_seed("shuffle", seed, epoch), 0))]


def _buffer(rows, epoch, seed, size):
    seed, held, result = derive_seed("buffer", seed, epoch), rows[:size], []
    for position in range(size, len(rows)):
        slot = below(np.array([position]), seed, size)[0]
        result.append(held[slot])
        held[slot] = rows[position]
    return result + [held[place] for place in random_permutation(len(held), derive_seed(seed, "rest"))]


def _stacked(rows, ragged):
    width = 0 if ragged else max(len(row["v"]) for row in rows)
    return {"id": [row["id"] for row in rows], "v": [row["v"] + [-1] * (width - len(row["v"])) for row in rows]}


def _aligned(rows):
    """On the left, to a multiple of 2, with a mask."""
    width = max(len(row["v"]) + len(row["v"]) % 2 for row in rows)
    values = [[-1] * (width - len(row["v"])) + row["v"] for row in rows]
    mask = [[at >= width - len(row["v"]) for at in range(width)] for row in rows]
    return {"id": [row["id"] for row in rows], "v": values, "mask": mask}


def _budget(rows, epoch, most, boundaries):
    """The default buckets are so narrow that each of these lengths has its own."""

    def length(row):
        return len(row["v"]) + len(row["v"]) % 2

    def tokens(group, more=0):
        return (len(group) + more) * max(1, *map(length, group))

    buckets, result, left = {}, [], []
    for row in rows:
        key = length(row) if boundaries is None else sum(len(row["v"]) >= edge for edge in boundaries)
        if key in buckets and tokens([*buckets[key], row]) > most:
            result.append(buckets.pop(key))
        buckets.setdefault(key, []).append(row)
        if tokens(buckets[key], 1) > most:
            result.append(buckets.pop(key))
    for _, group in sorted(buckets.items(), reverse=True):
        if boundaries is None and left and tokens(left[-1] + group) <= most:
            left[-1] += group
        else:
            left.append(group)
    return list(map(_aligned, result + left))


def _batch(rows, epoch, size, drop, ragged=None):
    groups = [rows[start : start + size] for start in range(0, len(rows), size)]
    return [_stacked(group, ragged) for group in groups if len(group) == size or not drop]


def _bucket(rows, epoch, size, ragged=None):
    buckets, result = [[], [], []], []
    for row in rows:
        bucket = buckets[(len(row["v"]) >= 1) + (len(row["v"]) >= 3)]
        bucket.append(row)
        if len(bucket) == size:
            result.append(_stacked(bucket, ragged))
            bucket.clear()
    return result + [_stacked(bucket, ragged) for bucket in buckets if bucket]


def _windows(rows, epoch, size, shift):
    return [{"id": [row["id"] for row in rows[start : start + size]]} for start in range(0, len(rows), shift)]


def _group_by(rows, epoch, size):
    groups, result = {}, []
    for row in rows:
        groups.setdefault(key := row["id"] % 4, []).append(row["id"])
        if len(groups[key]) == size:
            result.append({"id": groups.pop(key)})
    return result + [{"id": groups[key]} for key in sorted(groups)]


def _flatten(rows, width, run):
    left, slots, result = list(rows), [None] * width, []
    for place in itertools.cycle(range(width)):
        while slots[place] is None and left:
            if (row := left.pop(0)) is ERROR_ROW:
                result.append(ERROR_ROW)
            else:
                slots[place] = [{"id": row["id"] + more} for more in range(row["id"] % 4)]
        if slots == [None] * width:
            return result
        if (slot := slots[place]) is not None:
            result += slot[:run]
            slots[place] = slot[run:] if len(slot) >= run else None


def _pack(rows, epoch, length, split, eos=None, cu_seqlens=False, buffer=None):
    """With a `buffer`, by best fit."""
    sequences = [tokens for row in rows if (tokens := row["v"] + [eos] * (eos is not None))]
    if buffer:
        windows = [sequences[start : start + buffer] for start in range(0, len(sequences), buffer)]
        packed = [segments for window in windows for segments in _best_fit(window, length)]
    else:
        packed = _in_order(sequences, length, split)
    return [_packed_row(segments, length, cu_seqlens) for segments in packed]


def _in_order(sequences, length, split):
    packed, room = [], 0
    for tokens in sequences:
        room = room if split or len(tokens) <= room else 0
        while tokens:
            if not room:
                packed, room = [*packed, []], length
            packed[-1].append(tokens[:room])
            tokens, room = tokens[room:], room - len(packed[-1][-1])
    return packed


def _best_fit(sequences, length):
    """For rows of under 512 tokens, in which only an exact pair will do."""
    pieces = [tokens[start : start + length] for tokens in sequences for start in range(0, len(tokens), length)]
    tries = [_filled(pieces, length, 0)]

    def attempt(*rule):
        slots = min(map(len, tries)) * length
        if slots - sum(map(len, pieces)) <= slots // 100:
            return slots // length
        tries.append(_filled(pieces, length, *rule))
        return len(tries[-1])

    attempt(length // 16)
    attempt(length // 8)
    for choose in min, max:
        step = coarse = min(map(len, tries)) // 8 + 1
        found = [(attempt(0, plain, choose), plain) for plain in range(0, 8 * coarse, coarse)]
        while (step := step // 2) > coarse // 32:
            middle = min(found)[1]
            found += [(attempt(0, plain, choose), plain) for plain in (middle - step, middle + step) if plain >= 0]
    packed = min(tries, key=len)
    order = random_permutation(len(packed), zlib.crc32(np.array(list(map(len, sequences)), "<i8")))
    return [packed[number] for number in np.argsort(order)]


def _filled(pieces, length, slack, plain_rows=0, choose=min):
    left, packed, room = sorted(pieces, key=len, reverse=True), [], 0
    while left:
        sizes = [len(piece) for piece in left if len(piece) <= room]
        pairs = [(size, room - size) for at, size in enumerate(sizes) if room - size in sizes[at + 1 :]]
        if not sizes:
            packed, room, chosen = [*packed, []], length, [len(left[0])]
        else:
            chosen = choose(pairs) if pairs and len(packed) > plain_rows and sizes[0] < room - slack else sizes[:1]
        for size in chosen:
            packed[-1].append(left.pop(list(map(len, left)).index(size)))
            room -= size
    return packed


def _packed_row(segments, length, cu_seqlens):
    slots = [(token, number, at) for number, tokens in enumerate(segments, 1) for at, token in enumerate(tokens)]
    slots += [(-1, 0, 0)] * (length - len(slots))
    row = dict(zip(("v", "segment_ids", "positions"), map(list, zip(*slots))))
    ends = [0, *itertools.accumulate(map(len, segments))] + [length] * (length - len(segments))
    return row | {"cu_seqlens": ends} if cu_seqlens else row


def _shard(rows, rank, world, even):
    if even == "drop":
        rows = rows[: len(rows) - len(rows) % world]
    if even == "pad":
        rows = rows + (rows * world)[: -len(rows) % world]
    return rows[rank::world]


def _split(rows, part):
    return [rows[: round(0.4 * len(rows))], rows[round(0.4 * len(rows)) :]][part]


BUFFERING = {"shuffle": _shuffle_window, "buffer": _buffer, "batch": _batch, "bucket": _bucket, "pack": _pack}
BUFFERING |= {"window": _windows, "group_by": _group_by, "budget": _budget}
BY_POSITION = {
    "stride": lambda rows, step: rows[::step],
    "part": _shard,
    "split": _split,
    "flatten": _flatten,
    "skip": lambda rows, count: rows[count:],
    "take": lambda rows, count: rows[:count],
    "skip_errors": lambda rows: [row for row in rows if row is not ERROR_ROW],
    "epoch": lambda rows, number: rows,
    "cache": lambda rows: rows,
    "prefetch": lambda rows: rows,
    "select": lambda rows: rows,
}
BY_ROW = {
    "map": lambda row: [{**row, "id": row["id"] + 1}],
    "failing_map": lambda row: [ERROR_ROW if row["id"] % 7 == 3 else row],
    "transform": lambda row: [{**row, "id": row["id"] * 3}],
    "with_columns": lambda row: [{"id": row["id"] + len(row["v"]), "v": [each * 2 for each in row["v"][-3:]]}],
    "failing_expr": lambda row: [ERROR_ROW if row["id"] % 7 == 3 else row],
    "filter_by": lambda row: [row] if row["id"] % 4 != 1 and len(row["v"]) < 4 else [],
    "filter": lambda row: [row] if row["id"] % 3 else [],
    "filter_blocks": lambda row: [row] if row["id"] % 3 else [],
    "flat_map": lambda row: [{**row, "id": row["id"] + 100 * copy} for copy in range(row["id"] % 3)],
    "unbatch": lambda batch: [{"id": number, "v": values} for number, values in zip(batch["id"], batch["v"])],
}
