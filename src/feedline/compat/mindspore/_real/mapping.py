"""A real `map` on the layer: each transform as the layer's where the result is the same, and otherwise the real one."""

from __future__ import annotations

import itertools
import sys
from functools import partial
from typing import Any

import mindspore.dataset as real
import numpy as np
from mindspore.dataset.text.transforms import TextTensorOperation
from mindspore.dataset.transforms.py_transforms_util import FuncWrapper

from feedline._internal import Array, LazyImages
from feedline.compat._errors import Unsupported
from feedline.compat.mindspore._real import draws, orders
from feedline.compat.mindspore._real.conversion import converted, equivalent, is_random, is_real, real_name, runs_in_cpp
from feedline.compat.mindspore._real.translated import Translated, staged
from feedline.compat.mindspore.dataset import Dataset, vision
from feedline.compat.mindspore.dataset._operation import StackStep, TensorOperation
from feedline.errors import FeedlineError

_SAME = {
    "TypeCast", "ToType", "OneHot", "Decode", "Crop", "CenterCrop", "Pad", "HorizontalFlip", "VerticalFlip",
    "Normalize", "HWC2CHW", "Invert", "PadEnd", "Lookup", "WhitespaceTokenizer", "UnicodeCharTokenizer",
    "WordpieceTokenizer", "Truncate", "AddToken",
}  # fmt: skip
"""The layer's give MindSpore's values, bit for bit."""
_SAME_BY_CHANCE = {
    "Resize", "ResizedCrop", "Rescale", "ToTensor",
    "RandomCrop", "RandomResizedCrop", "RandomCropDecodeResize", "RandomHorizontalFlip", "RandomVerticalFlip",
    "RandomColorAdjust", "RandomRotation", "RandomAffine", "AutoAugment", "RandAugment", "TrivialAugmentWide",
}  # fmt: skip
"""The layer's round or draw in another way, which cannot show where no two runs of the original agree."""
_SLOW_TO_START = {"JiebaTokenizer", "SentencePieceTokenizer", "Plugin"}
"""A call outside a pipeline loads their files again."""


class _Call:
    """A real transform or the user's function, which the layer is to call as it is."""

    def __init__(self, transform: Any, *, in_cpp: bool) -> None:
        self.transform, self.in_cpp = transform, in_cpp
        self.__name__ = getattr(transform, "__name__", type(transform).__name__)

    def __call__(self, *values: Any) -> Any:
        # Given a PIL image, a call would not take the path that a pipeline takes.
        return self.transform(*(map(np.asarray, values) if self.in_cpp else values))


class _OnStacks(TensorOperation):
    """A real transform that is given many like rows in one call."""

    def __init__(self, transform: Any) -> None:
        self.transform, self.__name__ = transform, real_name(transform)
        self._steps = [StackStep(self._on_stack)]

    def _on_stack(self, stack: Array) -> Any:
        if self.__name__ == "Rescale":
            return self.transform(stack.reshape(len(stack), -1)).reshape(stack.shape)
        if self.__name__ == "ToTensor" and stack.ndim == 4:
            count, height, width, channels = stack.shape
            tall = self.transform(stack.reshape(-1, width, channels))
            return np.ascontiguousarray(tall.reshape(channels, count, height, width).swapaxes(0, 1))
        if stack.ndim == 4 and len(stack) > 1:
            return self.transform(stack)
        return np.stack([self.transform(image) for image in stack])


def _with_real_decoder(own: Any) -> Any:
    """MindSpore decodes some damaged files that feedline refuses, and may meet the first one far into an epoch."""
    if not getattr(own, "_takes_encoded", False):
        return own
    strict = own._open

    def on_mindspore(value: Any) -> Any:
        return real.vision.Decode()(np.frombuffer(value, np.uint8))

    def open_images(column: Any) -> list[LazyImages]:
        def decode(row: int, needed: int | None) -> Any:
            try:
                return files.decode(row, needed)
            except FeedlineError:
                return on_mindspore(list(column)[row])

        try:
            (images,) = strict(column)
        except FeedlineError:
            return LazyImages.runs(list(map(on_mindspore, column)))
        files = images._source
        images._source = files._replace(decode=decode)
        return [images]

    own._open = open_images
    return own


def decoded(dataset: Dataset, column: str) -> Dataset:
    return dataset.map(_with_real_decoder(vision.Decode()), column)


def _seeded(transform: Any, column: str) -> list[Any]:
    name = real_name(transform)
    if name in ("RandomHorizontalFlip", "RandomVerticalFlip"):
        return [draws.flip(column, transform.prob, vertically=name == "RandomVerticalFlip")]
    if name == "RandomCrop" and not transform.pad_if_needed:
        pad = vision.Pad(transform.padding, transform.fill_value, converted(transform.padding_mode))
        return [*[pad] * any(transform.padding), draws.crop(column, tuple(transform.size))]
    if name in ("RandomResizedCrop", "RandomCropDecodeResize"):
        decode = _with_real_decoder(vision.Decode())._open if "Decode" in name else None
        resize = real.vision.Resize(transform.size, transform.interpolation)
        return [draws.area_crop(column, transform, decode), _OnStacks(resize)]
    raise Unsupported(f"feedline cannot repeat the seeded draws of {name}")


def _on_layer(transform: Any, *, by_chance: bool) -> list[Any]:
    name = real_name(transform)
    if not is_real(transform) or getattr(transform, "interpolation", None) == real.vision.Inter.PILCUBIC:
        return []
    if name in _SAME or (by_chance and name in _SAME_BY_CHANCE):
        return [_with_real_decoder(own)] if (own := equivalent(transform)) else []
    return [_OnStacks(transform)] if name in ("Resize", "Rescale", "ToTensor") else []


def _pil_list(transforms: list[Any]) -> list[Any]:
    """Transforms of PIL images go to the layer all together or not at all, as each must be given one."""
    known = {*_SAME, *_SAME_BY_CHANCE, "ToPIL", "ToNumpy", "RandomErasing"}
    if all(map(runs_in_cpp, transforms)) or not known.issuperset(map(real_name, transforms)):
        return []
    own = list(map(equivalent, transforms))
    return own if all(own) and not getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False) else []


def mapped(node: Any, below: Translated) -> Translated:
    if node.callbacks or node.offload:
        raise Unsupported("feedline lacks map's " + ("offload" if node.offload else "callbacks"))
    # MindSpore has chosen each one's implementation by now, to tell the names of the columns.
    transforms = real.transforms.Compose.decompose(node.operations)
    transforms = [each.transform if isinstance(each, FuncWrapper) else each for each in transforms]
    inputs = node.input_columns or below.dataset.get_col_names()[:1]
    outputs = node.output_columns or inputs
    in_processes = node.python_multiprocessing and not all(map(runs_in_cpp, transforms))
    one_column = len(inputs) == len(outputs) == 1 and not in_processes
    shuffled = not orders.seeded() and below.dataset._reshuffles()
    if shuffled and len(inputs) == len(outputs) == 1 and not below.batched and (own := _pil_list(transforms)):
        return below._replace(dataset=below.dataset.map(own, inputs, outputs))
    by_chance = shuffled or (not orders.seeded() and any(map(is_random, transforms)))
    steps: list[Any] = []
    for transform in transforms:
        name = real_name(transform)
        if name in _SLOW_TO_START or getattr(transform, "device_target", "CPU") != "CPU":
            raise Unsupported(f"{name} needs MindSpore's pipeline")
        # MindSpore takes a batch for one image where it can.
        usable = one_column and (not below.batched or name in ("TypeCast", "OneHot"))
        if is_random(transform) and orders.seeded():
            if not usable:
                raise Unsupported(f"feedline cannot repeat the seeded draws of {name} here")
            steps += _seeded(transform, inputs[0])
        elif in_processes or not runs_in_cpp(transform):
            steps.append(_Call(transform, in_cpp=False))
        else:
            steps += (usable and _on_layer(transform, by_chance=by_chance)) or [_Call(transform, in_cpp=True)]
    if not (below.batched or below.user_code or _reads_python(node)):
        _refuse_slower(steps)
    return _applied(node, below, steps, inputs, outputs, in_processes)


def _reads_python(node: Any) -> bool:
    return isinstance(node, real.GeneratorDataset) or any(map(_reads_python, node.children))


def _refuse_slower(steps: list[Any]) -> None:
    """On text from files, a call for each row costs more than feedline saves, and uses one core."""
    for step in steps:
        if isinstance(step, _Call) and step.in_cpp and isinstance(step.transform, TextTensorOperation):
            raise Unsupported(f"{step.__name__} is faster in MindSpore's own pipeline")


def _applied(
    node: Any, below: Translated, steps: list[Any], inputs: list[str], outputs: list[str], in_processes: bool
) -> Translated:
    workers = node.num_parallel_workers or real.config.get_num_parallel_workers()
    calls = [each for each in steps if isinstance(each, _Call)]
    in_python = not all(each.in_cpp for each in calls)
    # A real transform holds the GIL, and Python code gains nothing from threads that the program has not asked for.
    threads = workers if in_processes else node.num_parallel_workers if in_python else None
    dataset, draws_seeded = below.dataset, any(isinstance(step, draws.Drawn) for step in steps)
    for is_drawn, run in itertools.groupby(steps, lambda step: isinstance(step, draws.Drawn)):
        if is_drawn:
            for step in run:
                dataset = staged(dataset, partial(step.after, seed=orders.seed(), workers=workers))
        else:
            named = inputs if draws_seeded else outputs
            dataset = dataset.map(list(run), inputs, named, threads, python_multiprocessing=in_processes)
    if draws_seeded and inputs != outputs:
        dataset = dataset.rename(inputs, outputs)
    called = [each.__name__ for each in steps if isinstance(each, _Call | _OnStacks) and real_name(each.transform)]
    notes = ["MindSpore's own " + " and ".join(dict.fromkeys(called))] if called else []
    if any(isinstance(step, draws.Drawn) and step.decode for step in steps):
        notes.append("a few pixels at the edge of a JPEG's crop differ")
    return below._replace(
        dataset=dataset,
        stateful=below.stateful or in_python or draws_seeded,
        user_code=below.user_code or in_python,
        notes=below.notes + tuple(notes),
    )
