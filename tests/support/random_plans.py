"""Draws plans for `reference` to run, and builds them as datasets."""

import gzip
import itertools
import json
import lzma
import random
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from feedline._columns.step import Step
from feedline._plan import nodes as n
from feedline._settings import settings
from tests.support.reference import COMPRESSED, Plan, run, source_row
from tests.support.tfrecord_frames import framed

FAILING = "failing_map", "failing_expr"
ALIGNED = {"mask": True, "padding_side": "left", "pad_to_multiple_of": 2}
ID, V = fl.col("id"), fl.col("v")


class Tripled(Step):
    _fixed = fl.Field("int64")

    def _apply_into(self, column, keys, out):
        out[:] = column * 3
        return out

    def _apply(self, column, keys):
        return column * 3

    def __repr__(self):
        return "Tripled()"


def fail_sometimes(row):
    if row["id"] % 7 == 3:
        raise ZeroDivisionError
    return row


def ids(block):
    return np.array(list(block.columns["id"]))


def listed(number, rows):
    return {"id": ids(rows)}


def counting_on(row):
    (first,) = ids(row).tolist()
    return fl.range(first, first + first % 4)._plan


def random_plan(rng, depth):
    """A plan of unbatched rows in which no row fails."""
    if depth == 0:
        kind = rng.choice(["arrays", "indexed", "generator", "records", "records", "gzip", "gzip", "parquet"])
        return Plan(kind, (), (rng.randrange(3) * 50, rng.choice([0, 1, 5, 12, 23, 23])))
    under = random_plan(rng, depth - 1)
    if rng.random() < 0.2:
        name = rng.choice(["concat", "zip", "interleave", "mix"])
        mixing = (1.0, 3.0), 5, *rng.choice([(), (), ("v",), ("id",)])
        return Plan(name, (under, random_plan(rng, rng.randrange(depth))), mixing if name == "mix" else ())
    if rng.random() < 0.1:
        return Plan("skip_errors", (random_step(rng, Plan(rng.choice(FAILING), (under,), ()), faults=True),), ())
    if rng.random() < 0.1:
        batches = Plan("batch", (under,), (3, *rng.choice(list(itertools.product([False, True], [None, "v"])))))
        return Plan("unbatch", (by_position(rng, batches),), ())
    return random_step(rng, under)


def random_step(rng, under, faults=False):
    steps = [(name, ()) for name in ("map", "transform", "select", "prefetch", "filter", "flat_map")]
    steps += [("with_columns", ()), ("filter_by", ())]
    steps += [("buffer", (3, rng.choice([1, 2, 6, 40])))] * 2 + ([] if faults else [("cache", ())])
    if rng.random() < 0.5:
        return by_position(rng, under)
    name, arguments = rng.choice(steps)
    return Plan(name, (under,), arguments)


def by_position(rng, under):
    world = rng.choice([2, 3, 7])
    steps = [("part", (rng.randrange(world), world, even)) for even in ("pad", "drop", "exact")]
    steps += [("shuffle", (4,))] * 3 + [("skip", (rng.randrange(6),)), ("take", (rng.randrange(20),))]
    steps += [("repeat", (2,)), ("epoch", (5,))]
    # The parts of a shuffled dataset are shuffled again, which has a test of its own.
    if not any(name in repr(under) for name in ("shuffle", "buffer", "mix")):
        steps.append(("split", (rng.randrange(2),)))
    name, arguments = rng.choice(steps)
    return Plan("stride" if name == "skip" and arguments[0] in (2, 3) else name, (under,), arguments)


def random_spans(rng, depth=2):
    """Files that are read in spans, shuffled and combined. No stage lets their order decide which rows there are."""
    if depth and rng.random() < 0.45:
        name = rng.choice(["concat", "interleave", "mix", "mix"])
        inputs = random_spans(rng, depth - 1), random_spans(rng, depth - 1)
        plan = Plan(name, inputs, ((1.0, 3.0), 5) if name == "mix" else ())
        return Plan("shuffle", (plan,), (6,)) if rng.random() < 0.3 else plan
    kind = rng.choice(["records", "damaged", "cut", *sorted(COMPRESSED - {"damaged", "cut"})])
    plan = Plan(kind, (), (rng.randrange(3) * 100, rng.choice([2, 9, 23, 60])))
    before = [("map", ()), ("skip", (1,)), ("split", (1,)), ("repeat", (2,)), ("shuffle", (2,)), ("with_columns", ())]
    after = [("map", ()), ("transform", ()), ("repeat", (2,)), ("epoch", (5,)), ("prefetch", ())]
    for name, arguments in (
        *rng.sample(before, rng.randrange(2)),
        ("shuffle", (4,)),
        *rng.sample(after, rng.randrange(3)),
    ):
        plan = Plan(name, (plan,), arguments)
    return plan


def random_sizes(rng):
    """From a row or two in a span and a span in a window, to all the rows in one."""
    return {"span_bytes": rng.choice([64, 300, 1000, 1 << 20]), "window_bytes": rng.choice([200, 1500, 6000, 30_000])}


def random_pipeline(seed):
    rng = random.Random(seed)
    plan = random_plan(rng, rng.randint(1, 4))
    failing = rng.random() < 0.25
    plan = Plan(rng.choice(FAILING), (plan,), ()) if failing else plan
    endings = [("batch", (4, False)), ("batch", (2, True)), ("bucket", (3,)), ("pack", (3, rng.random() < 0.5))]
    endings += [("window", (3, rng.choice([1, 3, 5]))), ("group_by", (3,)), ("flatten", (2, 2)), ("filter_blocks", ())]
    endings += [
        ("batch", (3, False, "v")),
        ("bucket", (2, "v")),
        ("budget", (rng.choice([3, 9]), [3])),
        ("budget", (12, None)),
    ]
    eos, cu_seqlens = rng.choice([None, 1000]), rng.random() < 0.5
    endings += [("pack", (5, rng.random() < 0.5, eos, cu_seqlens))]
    endings += [("pack", (rng.choice([3, 6, 9]), False, eos, cu_seqlens, rng.choice([1, 4, 9, 100])))] * 2
    name, arguments = rng.choice([*endings, ("buffer", (1, 3)), ("prefetch", ()), ("select", ())])
    plan = Plan(name, (plan,), arguments)
    skipping = Plan("skip_errors", (plan,), ())
    # A pass in which every row fails ends with that error.
    return skipping if failing and rng.random() < 0.5 and run(skipping, 0) and run(skipping, 1) else plan


def packed(ds, length, split, eos=None, cu_seqlens=False, buffer=None):
    method = "best_fit" if buffer else "sequential"
    return ds.pack("v", length, method=method, split=split, pad=-1, eos=eos, cu_seqlens=cu_seqlens, buffer=buffer)


def build(plan, folder, workers):
    name, arguments = plan.name, plan.arguments
    if not plan.inputs:
        return build_source(name, *arguments, folder)
    inputs = [build(each, folder, workers) for each in plan.inputs]
    ds = inputs[0]
    return {
        "concat": lambda: fl.concat(inputs),
        "zip": lambda: fl.zip(ds.select("id"), inputs[1].select("v"), strict=False),
        "interleave": lambda: fl.interleave(inputs),
        "mix": lambda weights, seed, by=None: fl.mix(inputs, weights, seed, by=by),
        "map": lambda: ds.map(lambda row: {**row, "id": row["id"] + 1}, workers=workers),
        "failing_map": lambda: ds.map(fail_sometimes, workers=workers),
        "transform": lambda: ds.transform("id", Tripled()),
        "with_columns": lambda: ds.with_columns(id=ID + V.length(), v=V[-3:] * 2, unused=ID > 0).select("id", "v"),
        "failing_expr": lambda: ds.with_columns(id=ID + 0 // (ID % 7 - 3)),
        "filter_by": lambda: ds.filter((ID % 4 != 1) & (V.length() < 4)),
        "select": lambda: ds.rename(id="key").select("v", "key").with_columns(x=1).drop("x").rename(key="id"),
        "stride": lambda step: ds[::step],
        "filter": lambda: ds.filter(lambda row: row["id"] % 3),
        "flat_map": lambda: ds.flat_map(lambda row: ({**row, "id": row["id"] + 100 * k} for k in range(row["id"] % 3))),
        "shuffle": lambda seed: ds.shuffle(seed=seed),
        "buffer": lambda seed, size: ds.shuffle(seed=seed, buffer=size),
        # By position alone, as in the drop-in layers. test_random_ranks.py draws `shard`.
        "part": lambda rank, world, even: fl.Dataset(n.Shard(ds._plan, rank, world, even)),
        "filter_blocks": lambda: fl.Dataset(n.Filter(ds._plan, lambda block: (block, ids(block) % 3), on_blocks=True)),
        "window": lambda size, shift: fl.Dataset(n.Window(ds._plan, listed, size, shift)),
        "group_by": lambda size: fl.Dataset(n.GroupBy(ds._plan, listed, lambda block: ids(block) % 4, lambda *_: size)),
        "flatten": lambda width, run: fl.Dataset(n.Flatten(ds._plan, counting_on, width, run)),
        "shard": lambda rank, world, even, group: ds.shard(rank, world, even=even, group=group),
        "split": lambda part: ds.split([0.4, 0.6])[part],
        "batch": lambda size, drop, ragged=None: ds.batch(size, drop_remainder=drop, pad=-1, ragged=ragged),
        "bucket": lambda size, ragged=None: ds.bucket("v", [1, 3], size, pad=-1, ragged=ragged),
        "budget": lambda most, boundaries: ds.bucket("v", boundaries, max_tokens=most, pad=-1, **ALIGNED),
        "pack": partial(packed, ds),
    }.get(name, getattr(ds, name, None))(*arguments)


def build_source(kind, first, count, folder):
    rows = [
        {"id": row["id"], "v": np.array(row["v"], np.int64)} for row in map(source_row, range(first, first + count))
    ]
    if kind == "arrays":
        arrays = [row["v"] for row in rows] or np.empty((0, 0), np.int64)
        return fl.from_arrays({"id": np.arange(first, first + count), "v": arrays})
    if kind in ("indexed", "generator"):
        return fl.from_source(rows if kind == "indexed" else lambda: iter(rows))
    schema = {"id": "int64", "v": "int64[?]"}
    path = folder / f"{kind}-{first}-{count}-{settings.span_bytes}" / "rows"
    if not path.parent.exists():
        path.parent.mkdir()
        write_source(kind, rows, path)
    if kind == "parquet":
        return fl.read_parquet(path.parent, schema)
    if kind == "jsonl.gz":
        return fl.read_jsonl(path, schema)
    return fl.read_tfrecord(path.parent, schema, on_corrupt="skip" if kind in ("damaged", "cut") else "raise")


def write_source(kind, rows, path):
    if kind == "parquet":
        columns = {"id": pa.array([row["id"] for row in rows], pa.int64())}
        columns["v"] = pa.array([row["v"] for row in rows], pa.list_(pa.int64()))
        return pq.write_table(pa.table(columns), path, row_group_size=max(settings.span_bytes // 40, 1))
    if kind == "jsonl.gz":
        lines = [json.dumps({"id": row["id"], "v": row["v"].tolist()}).encode() + b"\n" for row in rows]
        return path.write_bytes(b"".join(map(gzip.compress, [b"", *lines])))
    if kind in ("records", "gzip", "zlib", "zstd"):
        compression = None if kind == "records" else kind
        return fl.from_source(rows).write_tfrecord(path, shards=1 if compression else 3, compression=compression)
    # Rows that are lost to damage come on top of those that the plan counts on.
    fl.from_source(rows).write_tfrecord(path)
    records, lost = path.read_bytes(), bytearray(framed([b"\x0a\x00"]))
    lost[-1] ^= 1
    content = {"xz": records, "damaged": lost + records + lost, "cut": records + lost[:-3]}[kind]
    if kind == "xz":
        return path.write_bytes(lzma.compress(content))
    pieces = [content[start : start + 100] for start in range(0, len(content), 100)]
    return path.write_bytes(b"".join(map(gzip.compress, pieces))[: -4 if kind == "cut" else None])
