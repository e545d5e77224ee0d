"""Random operations. Stateless ones give TensorFlow's values, as do `counted_draws`, and others its distributions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from feedline._internal import derive_seed
from feedline.compat import tensorflow as layer
from feedline.compat.tensorflow import random
from feedline.compat.tensorflow._image.augmenting import _boxes
from feedline.compat.tensorflow._ops import philox
from feedline.compat.tensorflow._ops.random import _normal, _stateful, _uniform
from feedline.compat.tensorflow._real.translation import counted_draws, traits
from feedline.compat.tensorflow._real.translation.failures import Untranslatable
from feedline.compat.tensorflow._real.translation.operations import Table, fixed


def _layer_seed(seed: int, seed2: int) -> int | None:
    """The layer's seed for a stateful operation. Two with the same seeds in one function draw alike."""
    if not (seed or seed2):
        return None
    context = traits.context()
    # With a seed and one call at a time, TensorFlow draws the same values in every run. The layer's are others.
    if not context.parallel:
        raise Untranslatable("its function draws seeded random numbers in a way that only TensorFlow repeats")
    context.traits |= traits.Trait.OTHER_DRAWS
    return derive_seed(seed % 2**64, seed2 % 2**64, context.salt)


def _is_counted(seed: int, seed2: int) -> bool:
    return bool(seed or seed2) and traits.context().call is not None


def _state(shape: Any, seed: int, seed2: int) -> Any:
    if _is_counted(seed, seed2):
        return counted_draws.state(seed, seed2, counted_draws.stride_for(shape))
    return _stateful(_layer_seed(seed, seed2))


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
    if _is_counted(seed, seed2):
        sample = _boxes(lambda state: functools.partial(_uniform, state, maxval=None))
        return sample(size, boxes, counted_draws.state(seed, seed2, max_attempts), *settings)
    return layer.image.sample_distorted_bounding_box(size, boxes, _layer_seed(seed, seed2), *settings)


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
    "RandomUniform": lambda shape, *, dtype, seed, seed2: _uniform(_state(shape, seed, seed2), shape, 0, 1, dtype),
    "RandomUniformInt": lambda shape, low, high, *, seed, seed2: _uniform(
        _state(shape, seed, seed2), shape, low, high, low.dtype
    ),
    "RandomStandardNormal": lambda shape, *, dtype, seed, seed2: _normal(
        philox.normal, _state(shape, seed, seed2), shape, 0, 1, dtype
    ),
    "TruncatedNormal": lambda shape, *, dtype, seed, seed2: random.truncated_normal(
        shape, dtype=dtype, seed=_layer_seed(seed, seed2)
    ),
    "RandomShuffle": lambda values, *, seed, seed2: random.shuffle(values, _layer_seed(seed, seed2)),
    "Multinomial": lambda logits, count, *, output_dtype, seed, seed2: random.categorical(
        logits, count, output_dtype, _layer_seed(seed, seed2)
    ),
    "RandomGamma": lambda shape, alpha, *, seed, seed2: random.gamma(
        shape, alpha, None, alpha.dtype, _layer_seed(seed, seed2)
    ),
    "RandomPoissonV2": lambda shape, rate, *, dtype, seed, seed2: random.poisson(
        shape, rate, dtype, _layer_seed(seed, seed2)
    ),
    **dict.fromkeys(("SampleDistortedBoundingBoxV2", "StatelessSampleDistortedBoundingBox"), _box),
    "StatelessRandomGetKeyCounter": lambda seed: [_Seed(seed)] * 2,
    **dict.fromkeys(("StatelessRandomUniformV2", "StatelessRandomUniformIntV2"), _stateless(random.stateless_uniform)),
    "StatelessRandomUniformFullIntV2": _stateless(random.stateless_uniform, minval=None),
    "StatelessRandomNormalV2": _stateless(random.stateless_normal),
    "StatelessMultinomial": _stateless_choice,
}
