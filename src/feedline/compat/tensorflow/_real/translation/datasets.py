"""Dataset operations."""

from __future__ import annotations

from typing import Any

from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow._real.recording import Stage, stage_of
from feedline.compat.tensorflow._real.translation.failures import Untranslatable


def translated(stage: Stage) -> layer.data.Dataset:
    """The stage and all before it. An element is a flat tuple, with an item for each of the stage's `output_types`.

    An item that TensorFlow encodes as a variant is a RaggedTensor, a SparseTensor, a dataset or None here.
    """
    if stage.translation is None:
        stage.translation = _translate(stage.op, stage.arguments)
    return stage.translation  # type: ignore[no-any-return]


def _translate(op: str, given: dict[str, Any]) -> Any:
    if op == "TensorSliceDataset":
        return layer.data.Dataset.from_tensor_slices(tuple(each.numpy() for each in given["components"]))
    if op == "BatchDatasetV2" and (before := stage_of(given["input_dataset"])):
        return translated(before).batch(int(given["batch_size"]), bool(given["drop_remainder"]))
    raise Untranslatable(f"feedline has no {op}")
