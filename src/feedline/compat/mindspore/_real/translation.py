"""A real dataset, as it is now, on the layer. What cannot give MindSpore's result raises `Unsupported`."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import mindspore.dataset as real
from mindspore.dataset.engine import datasets as stages

import feedline as fl
from feedline._internal import ScanInput, Stream, properties
from feedline.compat._bridge import scan, skip_rows, take_rows
from feedline.compat._errors import Unsupported
from feedline.compat.mindspore import _seeds
from feedline.compat.mindspore import dataset as layer
from feedline.compat.mindspore._real import orders, sources
from feedline.compat.mindspore._real.mapping import mapped
from feedline.compat.mindspore._real.translated import Translated, in_order, staged


def described(node: Any) -> str:
    """The stages, from the first source on."""
    name = type(node).__name__
    if not node.children:
        return name
    return f"{described(node.children[0])} > " + re.sub("(?<=.)(?=[A-Z])", "_", name.removesuffix("Dataset")).lower()


def translate(dataset: Any) -> Translated:
    config = real.config
    tuned = orders.seeded() and (config.get_enable_autotune() or config.get_auto_num_workers())
    if config.get_debug_mode() or config.get_auto_offload() or tuned:
        raise Unsupported("the config has MindSpore debug, offload or tune the pipeline")
    if config.get_error_samples_mode() != config.ErrorSamplesMode.RETURN:
        raise Unsupported("feedline skips and replaces failed rows in another way")
    layer.config.set_multiprocessing_start_method(config.get_multiprocessing_start_method())
    layer.config.set_prefetch_size(config.get_prefetch_size())
    translated = _translate(dataset)
    if (names := translated.dataset.get_col_names()) != dataset.get_col_names():
        if sorted(names) != sorted(dataset.get_col_names()):
            raise Unsupported(f"feedline would name the columns {names}")
        return translated._replace(dataset=translated.dataset.project(dataset.get_col_names()))
    return translated


def _translate(node: Any) -> Translated:
    # A subclass is its base to the engine, unless it builds its own stage.
    if (rule := _RULES.get(type(node).parse)) is None:
        raise Unsupported(f"feedline lacks {type(node).__name__}")
    if node.cache is not None:
        raise Unsupported("feedline lacks DatasetCache")
    return rule(node, *map(_translate, node.children))


def _batch(node: Any, below: Translated) -> Translated:
    size, call = node.batch_size_func or node.batch_size, node.per_batch_map
    columns: dict[str, Any] = {name: getattr(node, name) or None for name in ("input_columns", "output_columns")}
    processes = bool(node.python_multiprocessing)
    workers = node.num_parallel_workers or (real.config.get_num_parallel_workers() if processes else None)
    dataset = below.dataset.batch(
        size, node.drop_remainder, workers, per_batch_map=call, python_multiprocessing=processes, **columns
    )
    return _batched(below, dataset, user_code=call is not None or callable(size))


def _padded_batch(node: Any, below: Translated) -> Translated:
    size, info = node.batch_size_func or node.batch_size, node.pad_info if node.pad else None
    return _batched(below, below.dataset.padded_batch(size, node.drop_remainder, None, info), user_code=callable(size))


def _buckets(node: Any, below: Translated) -> Translated:
    # With no function, MindSpore measures the first column, whichever is named.
    names = node.column_names if node.element_length_function else node.get_col_names()[:1]
    buckets = names, node.bucket_boundaries, node.bucket_batch_sizes, node.element_length_function
    dataset = below.dataset.bucket_batch_by_length(
        *buckets, node.pad_info, node.pad_to_bucket_boundary, node.drop_remainder
    )
    return _batched(below, dataset, user_code=node.element_length_function is not None)


def _batched(below: Translated, dataset: layer.Dataset, *, user_code: bool) -> Translated:
    return Translated(dataset, below.stateful or user_code, below.user_code or user_code, True, below.notes)


def _filter(node: Any, below: Translated) -> Translated:
    dataset = below.dataset.filter(node.predicate, node.input_columns or None)
    return below._replace(dataset=dataset, stateful=True, user_code=True)


def _shuffle(node: Any, below: Translated) -> Translated:
    if node.reshuffle_each_epoch and not orders.seeded():
        return below._replace(dataset=below.dataset.shuffle(node.buffer_size))
    # The parts of a split must agree on their shuffle. Without a seed, MindSpore's overlap.
    seed = orders.seed() if orders.seeded() else _seeds.DEFAULT_SEED
    options = {"reshuffles": node.reshuffle_each_epoch, "by_position": not below.stateful}
    dataset = staged(below.dataset, partial(orders.buffer_shuffled, size=node.buffer_size, seed=seed, **options))
    return below._replace(dataset=dataset, stateful=below.stateful or node.reshuffle_each_epoch)


def _skip(node: Any, below: Translated) -> Translated:
    return below._replace(
        dataset=staged(below.dataset, lambda rows: skip_rows(in_order(rows) if below.stateful else rows, node.count))
    )


def _take(node: Any, below: Translated) -> Translated:
    def first_rows(blocks: ScanInput) -> Stream:
        for block in blocks:
            if blocks.position < node.count:
                yield block if block.error is not None else block.slice(0, node.count - blocks.position)

    def stage(rows: fl.Dataset) -> fl.Dataset:
        # MindSpore makes the other rows too, so the next pass goes on from after them.
        if below.stateful and not properties.endless(rows._plan):
            return scan(rows, "take", first_rows)
        return take_rows(rows, node.count)

    return below if node.count == -1 else below._replace(dataset=staged(below.dataset, stage))


def _joined(dataset: layer.Dataset, inputs: tuple[Translated, ...]) -> Translated:
    _, stateful, user_code, batched, notes = zip(*inputs)
    return Translated(dataset, any(stateful), any(user_code), any(batched), sum(notes, ()))


def _zip(node: Any, *inputs: Translated) -> Translated:
    if orders.seeded() and any(each.stateful for each in inputs) and len(set(map(len, node.children))) > 1:
        raise Unsupported("feedline cannot repeat the seeded draws for the rows that zip leaves out")
    return _joined(layer.zip([each.dataset for each in inputs]), inputs)


def _concat(node: Any, *inputs: Translated) -> Translated:
    if type(node._sampler) is not real.SequentialSampler:
        raise Unsupported("feedline lacks the order of a sampler over joined datasets")
    return _joined(inputs[0].dataset.concat([each.dataset for each in inputs[1:]]), inputs)


def _plain(method: str, *attributes: str) -> Callable[..., Translated]:
    def rule(node: Any, below: Translated) -> Translated:
        return below._replace(dataset=getattr(below.dataset, method)(*(getattr(node, name) for name in attributes)))

    return rule


_KINDS: dict[Any, Callable[..., Translated]] = {
    real.GeneratorDataset: sources.generator,
    real.MindDataset: sources.mindrecord,
    real.TFRecordDataset: sources.tfrecord,
    real.TextFileDataset: sources.text,
    real.CSVDataset: sources.csv,
    real.ImageFolderDataset: sources.image_folder,
    **dict.fromkeys((real.MnistDataset, real.FashionMnistDataset, real.KMnistDataset), sources.published),
    **dict.fromkeys((real.Cifar10Dataset, real.Cifar100Dataset), sources.published),
    stages.MapDataset: mapped,
    stages.BatchDataset: _batch,
    stages.PaddedBatchDataset: _padded_batch,
    stages.BucketBatchByLengthDataset: _buckets,
    stages.FilterDataset: _filter,
    stages.ShuffleDataset: _shuffle,
    stages.SkipDataset: _skip,
    stages.TakeDataset: _take,
    stages.ZipDataset: _zip,
    stages.ConcatDataset: _concat,
    stages.RepeatDataset: _plain("repeat", "count"),
    stages.ProjectDataset: _plain("project", "columns"),
    stages.RenameDataset: _plain("rename", "input_column_names", "output_column_names"),
}
_RULES = {kind.parse: rule for kind, rule in _KINDS.items()}
