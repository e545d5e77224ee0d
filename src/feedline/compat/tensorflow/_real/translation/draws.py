"""Random operations. Stateless ones give TensorFlow's values, and stateful ones its distributions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline._internal import derive_seed
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import random
from feedline.compat.tensorflow._real.translation import private_names, traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, fixed


def layer_seed(seed: int, seed2: int) -> int | None:
    """The layer's seed for a stateful operation. Two with the same seeds in one function draw alike."""
    if not (seed or seed2):
        return None
    context = traits.context()
    if not context.parallel or private_names.ops_are_deterministic():
        refuse_reproducible_draws()
    return derive_seed(seed % 2**64, seed2 % 2**64, context.salt)


def refuse_reproducible_draws() -> None:
    """With a seed and one call at a time, TensorFlow draws the same values in every run. The layer's are others."""
    raise Untranslatable("its function draws seeded random numbers in a fixed order, which only TensorFlow repeats")


def _floats(draw: Callable[..., Any]) -> Callable[..., Any]:
    return lambda shape, *, dtype, seed, seed2: draw(shape, dtype=dtype, seed=layer_seed(seed, seed2))


def _box(
    size: Any,
    boxes: Any,
    covered: Any,
    *stateless_seed: Any,
    seed: int = 0,
    seed2: int = 0,
    aspect_ratio_range: list[float],
    area_range: list[float],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
) -> Any:
    settings = covered, aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    if stateless_seed:
        return layer.image.stateless_sample_distorted_bounding_box(size, boxes, stateless_seed[0], *settings)
    return layer.image.sample_distorted_bounding_box(size, boxes, layer_seed(seed, seed2), *settings)


@dataclass(frozen=True, eq=False)
class _Seed:
    """Stands for the key and the counter that TensorFlow works out from a stateless seed."""

    tensor: Any


def _stateless(draw: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    def entry(shape: Any, key: Any, counter: Any, algorithm: Any, *limits: Any, dtype: Any) -> Any:
        if not isinstance(key, _Seed) or counter is not key:
            raise Untranslatable("its function draws from a key and a counter of its own")
        return draw(shape, key.tensor, *limits, dtype=dtype, alg=fixed(algorithm, "a random algorithm"), **settings)

    return entry


def _stateless_choice(logits: Any, count: Any, seed: Any, *, output_dtype: Any) -> Any:
    # What TensorFlow draws for later rows depends on how it shares them out among its threads.
    if logits.shape[0] != 1:
        raise Untranslatable("its function has a stateless_categorical of several rows")
    return random.stateless_categorical(logits, count, seed, output_dtype)


OPERATIONS: Table = {
    "RandomUniform": _floats(random.uniform),
    "RandomStandardNormal": _floats(random.normal),
    "TruncatedNormal": _floats(random.truncated_normal),
    "RandomUniformInt": lambda shape, low, high, *, seed, seed2: random.uniform(
        shape, low, high, low.dtype, layer_seed(seed, seed2)
    ),
    "RandomShuffle": lambda values, *, seed, seed2: random.shuffle(values, layer_seed(seed, seed2)),
    "Multinomial": lambda logits, count, *, output_dtype, seed, seed2: random.categorical(
        logits, count, output_dtype, layer_seed(seed, seed2)
    ),
    "RandomGamma": lambda shape, alpha, *, seed, seed2: random.gamma(
        shape, alpha, None, alpha.dtype, layer_seed(seed, seed2)
    ),
    "RandomPoissonV2": lambda shape, rate, *, dtype, seed, seed2: random.poisson(
        shape, rate, dtype, layer_seed(seed, seed2)
    ),
    **dict.fromkeys(("SampleDistortedBoundingBoxV2", "StatelessSampleDistortedBoundingBox"), _box),
    "StatelessRandomGetKeyCounter": lambda seed: [_Seed(seed)] * 2,
    **dict.fromkeys(("StatelessRandomUniformV2", "StatelessRandomUniformIntV2"), _stateless(random.stateless_uniform)),
    "StatelessRandomUniformFullIntV2": _stateless(random.stateless_uniform, minval=None),
    "StatelessRandomNormalV2": _stateless(random.stateless_normal),
    "StatelessMultinomial": _stateless_choice,
}
