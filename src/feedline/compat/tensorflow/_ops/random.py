"""Random tensors. Each is a pure function of a state, which comes from a row's key, a stateless seed or a Generator."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._internal import Array, derive_seed, mix
from feedline.compat.tensorflow._graph import scope
from feedline.compat.tensorflow._graph.dtypes import DTYPES, DType, as_dtype, float32, float64, int32, int64
from feedline.compat.tensorflow._graph.failures import Unsupported
from feedline.compat.tensorflow._graph.op_registry import convert, elementwise, op
from feedline.compat.tensorflow._graph.shapes import broadcast
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Tensor
from feedline.compat.tensorflow._graph.values import Rows, Uneven, Value
from feedline.compat.tensorflow._ops import philox, uneven_rules
from feedline.compat.tensorflow._ops.arithmetic import FLOAT, INTEGER, operands, subtract
from feedline.compat.tensorflow._ops.array_utils import batched_op, per_row
from feedline.compat.tensorflow._ops.casting import cast
from feedline.compat.tensorflow._ops.row_partitions import length_of

__all__ = [
    "Generator", "categorical", "fold_in", "gamma", "normal", "poisson", "set_seed", "shuffle", "split",
    "stateless_categorical", "stateless_gamma", "stateless_normal", "stateless_poisson", "stateless_truncated_normal",
    "stateless_uniform", "truncated_normal", "uniform",
]  # fmt: skip

_STATE = Static(DTYPES["uint64"], (3,))


def set_seed(seed: Any) -> None:
    """Makes all that is random from here on repeatable. None undoes it."""
    scope.process.draws = scope.Draws(None if seed is None else int(seed))


def _states_of_keys(keys: Array, salt: int) -> Array:
    return np.stack([np.zeros_like(keys), np.full_like(keys, salt), mix(keys, salt)], axis=1)


@op(lambda *, salt: _STATE, lambda *, salt, keys: Rows(_states_of_keys(keys, salt)), keyed=True)
def _random_state(*, salt: int, key: int) -> Array:
    return _states_of_keys(np.array([key], np.uint64), salt)[0, ...]


def _stateful(seed: Any) -> Any:
    """A state for each row. Traced operations with one seed draw alike; eager ones go on along that seed's stream."""
    if seed is None:
        return _random_state(salt=scope.next_key())
    if scope.symbolic():
        return _random_state(salt=derive_seed(scope.process.draws.seed or 0, int(seed)))
    key = (scope.thread.draws or scope.process.draws).next_key_of(int(seed))
    return EagerTensor(np.array([0, 0, key], np.uint64))


@batched_op(lambda seed: _STATE)
def _seeded_state(seeds: Array) -> Array:
    if seeds.shape[1:] != (2,):
        raise ValueError(f"a stateless seed must have shape [2]; got {list(seeds.shape[1:])}")
    return philox.seeded(seeds)


def _stateless(seed: Any, alg: Any = None) -> Any:
    if alg not in (None, "auto_select", "philox", 1, 3):
        raise Unsupported(f"the random algorithm {alg!r} is not supported; use 'philox'")
    return _seeded_state(*operands("a stateless seed", seed, kinds=INTEGER))


def _uneven_draws(
    state: Value, shape: Value, *, distribution: Callable[..., Array], dtype: DType
) -> Rows | Uneven | None:
    """A shorter draw from a state is the start of a longer one."""
    if not isinstance(shape, Rows) or shape.shape != (1,) or (lengths := shape.data[:, 0]).min() < 0:
        return None
    if (states := per_row(state, len(lengths))) is None or not uneven_rules.is_worth_padding(lengths):
        return None
    return uneven_rules.unpadded(distribution(states, int(lengths.max()), dtype.numpy), lengths)


@batched_op(lambda state, shape, *, distribution, dtype: Static(dtype, shape.as_shape()), uneven=_uneven_draws)
def _random_draw(states: Array, shape: Array, *, distribution: Callable[..., Array], dtype: DType) -> Array:
    if shape.ndim != 1 or (shape < 0).any():
        raise ValueError(f"a shape must be a vector with no negative size; got {shape.tolist()}")
    return distribution(states, math.prod(shape.tolist()), dtype.numpy).reshape(len(states), *shape.tolist())


def _shape(shape: Any) -> Tensor:
    return convert(shape, hint=int32)


def _within(bits: Array, low: Array, high: Array) -> Any:
    if bits.size and (low >= high).any():
        raise ValueError("random integers need minval < maxval")
    unsigned = f"u{bits.itemsize}"
    return low + (bits.astype(unsigned) % (high - low).astype(unsigned)).astype(bits.dtype)


_random_within = elementwise(_within, name="random_within")


def _uniform(state: Tensor, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Any:
    dtype = as_dtype(dtype)
    if dtype.is_floating:
        drawn = _random_draw(state, _shape(shape), distribution=philox.uniform, dtype=dtype)
        low, high = convert(0 if minval is None else minval, dtype), convert(1 if maxval is None else maxval, dtype)
        return drawn * subtract(high, low) + low
    if not dtype.is_integer or dtype.size < 4:
        raise ValueError(f"uniform draws floats, or integers of 32 or 64 bits; got {dtype!r}")
    if (minval is None) != (maxval is None):
        raise ValueError("random integers need both minval and maxval")
    drawn = _random_draw(state, _shape(shape), distribution=philox.bits, dtype=dtype)
    return drawn if maxval is None else _random_within(drawn, convert(minval, dtype), convert(maxval, dtype))


def _normal(distribution: Callable[..., Array], state: Tensor, shape: Any, mean: Any, stddev: Any, dtype: Any) -> Any:
    if not (dtype := as_dtype(dtype)).is_floating:
        raise TypeError(f"{distribution.__name__} draws floats; got {dtype!r}")
    drawn = _random_draw(state, _shape(shape), distribution=distribution, dtype=dtype)
    return drawn * convert(stddev, dtype) + convert(mean, dtype)


def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32, seed: Any = None, name: Any = None
) -> Any:
    return _uniform(_stateful(seed), shape, minval, maxval, dtype)


def stateless_uniform(
    shape: Any, seed: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32, name: Any = None, alg: Any = None
) -> Any:
    return _uniform(_stateless(seed, alg), shape, minval, maxval, dtype)


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: Any = None, name: Any = None
) -> Any:
    return _normal(philox.normal, _stateful(seed), shape, mean, stddev, dtype)


def stateless_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None, alg: Any = None
) -> Any:
    return _normal(philox.normal, _stateless(seed, alg), shape, mean, stddev, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: Any = None, name: Any = None
) -> Any:
    return _normal(philox.truncated_normal, _stateful(seed), shape, mean, stddev, dtype)


def stateless_truncated_normal(
    shape: Any, seed: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None, alg: Any = None
) -> Any:
    return _normal(philox.truncated_normal, _stateless(seed, alg), shape, mean, stddev, dtype)


def split(seed: Any, num: Any = 2, alg: Any = None) -> Any:
    """`num` new stateless seeds."""
    return _uniform(_stateless(seed, alg), [num, 2], None, None, convert(seed).dtype)


def fold_in(seed: Any, data: Any, alg: Any = None) -> Tensor:
    """A new stateless seed that also depends on the integer `data`."""
    data = convert(data)
    return convert([_uniform(_stateless(seed, alg), [], None, None, data.dtype), data])


def _uneven_shuffle(state: Value, value: Value) -> Rows | Uneven | None:
    found = uneven_rules.padded_vectors(value, lambda dtype: 0)
    if found is None or (states := per_row(state, len(found[1]))) is None:
        return None
    values, lengths = found
    draws = philox.bits(states, values.shape[1], np.dtype(np.uint64))
    draws[~uneven_rules.holds_value(values.shape[1], lengths)] = np.iinfo(np.uint64).max
    return uneven_rules.unpadded(np.take_along_axis(values, np.argsort(draws, axis=1), 1), lengths)


@batched_op(lambda state, value: Static(value.dtype, value.dims), inputs=2, uneven=_uneven_shuffle)
def _random_shuffle(states: Array, values: Array) -> Array:
    if values.ndim == 1:
        return values
    order = np.argsort(philox.bits(states, values.shape[1], np.dtype(np.uint64)), axis=1)
    return values[np.arange(len(values))[:, None], order]


def shuffle(value: Any, seed: Any = None, name: Any = None) -> Any:
    return _random_shuffle(_stateful(seed), convert(value))


def stateless_shuffle(value: Any, seed: Any, alg: Any = None, name: Any = None) -> Any:
    return _random_shuffle(_stateless(seed, alg), convert(value))


@batched_op(lambda state, logits, count: Static(int64, (length_of(logits), count.as_int())), inputs=2)
def _random_categorical(states: Array, logits: Array, count: Array) -> Array:
    if logits.ndim != 3 or not logits.shape[2]:
        raise ValueError(f"logits must have shape [batch, classes]; got {list(logits.shape[1:])}")
    finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    totals = np.exp(finite - finite.max(-1, keepdims=True)).cumsum(-1)
    drawn = philox.uniform(states, logits.shape[1] * int(count), float64.numpy).reshape(*logits.shape[:2], int(count))
    targets = drawn * totals[..., -1:]
    # A binary search in every row at once.
    found = np.zeros(targets.shape, np.int64)
    for power in reversed(range(logits.shape[2].bit_length())):
        ahead = np.minimum(found + (1 << power), logits.shape[2])
        found = np.where(np.take_along_axis(totals, ahead - 1, -1) <= targets, ahead, found)
    return found


def _categorical(state: Tensor, logits: Any, num_samples: Any, dtype: Any) -> Any:
    return cast(_random_categorical(state, convert(logits), convert(num_samples)), dtype or int64)


def categorical(logits: Any, num_samples: Any, dtype: Any = None, seed: Any = None, name: Any = None) -> Any:
    return _categorical(_stateful(seed), logits, num_samples, dtype)


def stateless_categorical(logits: Any, num_samples: Any, seed: Any, dtype: Any = int64, name: Any = None) -> Any:
    return _categorical(_stateless(seed), logits, num_samples, dtype)


def _infer_family(state: Static, shape: Static, *parameters: Static, family: str, each: bool) -> Static:
    outer, inner = shape.as_shape(), broadcast(*(parameter.dims for parameter in parameters)) if each else ()
    return Static(float64, None if outer is None or inner is None else outer + inner)


@op(_infer_family)
def _random_family(state: Array, shape: Array, *parameters: Array, family: str, each: bool) -> Array:
    """With `each`, draws `shape` values for each set of parameters. Otherwise the parameters broadcast to `shape`."""
    size = (*shape.tolist(), *(np.broadcast(*parameters).shape if each else ()))
    # RandomState, since NumPy promises never to change its streams.
    generator = np.random.RandomState(np.ascontiguousarray(state).view(np.uint32))
    return np.asarray(getattr(generator, family)(*parameters, size=size), np.float64)


def _gamma(state: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any, *, each: bool) -> Any:
    alpha, beta = operands("gamma", convert(alpha, dtype), 1 if beta is None else beta, kinds=FLOAT)
    drawn = cast(_random_family(state, _shape(shape), alpha, 1 / beta, family="gamma", each=each), dtype)
    return _at_least_tiny(drawn)


_at_least_tiny = elementwise(lambda x: np.maximum(x, np.finfo(x.dtype).tiny), name="at_least_tiny")


def gamma(shape: Any, alpha: Any, beta: Any = None, dtype: Any = float32, seed: Any = None, name: Any = None) -> Any:
    return _gamma(_stateful(seed), shape, alpha, beta, dtype, each=True)


def stateless_gamma(shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = float32, name: Any = None) -> Any:
    return _gamma(_stateless(seed), shape, alpha, beta, dtype, each=False)


def poisson(shape: Any, lam: Any, dtype: Any = float32, seed: Any = None, name: Any = None) -> Any:
    return cast(_random_family(_stateful(seed), _shape(shape), convert(lam), family="poisson", each=True), dtype)


def stateless_poisson(shape: Any, seed: Any, lam: Any, dtype: Any = int32, name: Any = None) -> Any:
    return cast(_random_family(_stateless(seed), _shape(shape), convert(lam), family="poisson", each=False), dtype)


class Generator:
    """A stream of draws. A traced function takes one step of it, and draws from that anew for each element."""

    _lock = threading.Lock()
    _STRIDE = 256

    def __init__(self, copy_from: Generator | None = None, state: Any = None, alg: Any = None) -> None:
        _stateless([0, 0], alg)
        self.reset(state if copy_from is None else copy_from.state)

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Generator:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: int, alg: Any = None) -> Generator:
        generator = cls(state=[0, 0, 0], alg=alg)
        generator.reset_from_seed(seed)
        return generator

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Generator:
        return cls(state=[0, 0, scope.Draws(None).next_key()], alg=alg)

    @property
    def state(self) -> Tensor:
        return EagerTensor(self._state.view(np.int64))

    def reset(self, state: Any) -> None:
        self._state = np.array([int(part) % 2**64 for part in state], np.uint64).reshape(3)

    def reset_from_seed(self, seed: int) -> None:
        self.reset([int(seed) >> shift for shift in (0, 64, 128)])

    def _next(self, shape: Any) -> Any:
        count = 1 if scope.symbolic() else math.prod(_shape(shape).numpy().tolist())
        with self._lock:
            state = self._state
            self._state = state + np.array([count * self._STRIDE, 0, 0], np.uint64)
        return _random_state(salt=derive_seed(*state.tolist())) if scope.symbolic() else EagerTensor(state)

    def uniform(self, shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32, name: Any = None) -> Any:
        return _uniform(self._next(shape), shape, minval, maxval, dtype)

    def uniform_full_int(self, shape: Any, dtype: Any = _STATE.dtype, name: Any = None) -> Any:
        return self.uniform(shape, None, None, dtype)

    def normal(self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None) -> Any:
        return _normal(philox.normal, self._next(shape), shape, mean, stddev, dtype)

    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None
    ) -> Any:
        return _normal(philox.truncated_normal, self._next(shape), shape, mean, stddev, dtype)

    def make_seeds(self, count: int = 1) -> Tensor:
        """Stateless seeds, as the columns of a [2, count] tensor."""
        keys = self.uniform_full_int([count], int64)
        return convert([keys, keys * 0])

    def split(self, count: int = 1) -> list[Generator]:
        return [Generator(state=[0, 0, key]) for key in self.uniform_full_int([count], int64).numpy()]
