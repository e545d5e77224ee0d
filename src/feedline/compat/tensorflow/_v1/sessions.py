"""Graphs, placeholders and sessions. A graph is no more than the nodes that its symbols lead back to."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat.tensorflow._graph import dtypes, nest, scope
from feedline.compat.tensorflow._graph.failures import KEEP_A_MODEL, Unsupported
from feedline.compat.tensorflow._graph.function import needed
from feedline.compat.tensorflow._graph.op_registry import convert, op
from feedline.compat.tensorflow._graph.operation import Operation
from feedline.compat.tensorflow._graph.shapes import Dims, as_dims, compatible, merged
from feedline.compat.tensorflow._graph.tensor import EagerTensor, Static, Symbol, Tensor, as_array
from feedline.compat.tensorflow._ops.ragged import RaggedTensorValue
from feedline.compat.tensorflow._ops.sparse import SparseTensorValue

NEEDS_A_GRAPH = "call tf.disable_eager_execution() first, or work inside `with tf.Graph().as_default():`"


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[Session] = []


_defaults = _Defaults()


@contextlib.contextmanager
def _on_top(stack: list[Any], item: Any) -> Iterator[Any]:
    stack.append(item)
    try:
        yield item
    finally:
        del stack[max(place for place, each in enumerate(stack) if each is item)]


class Graph:
    _first: Graph
    """The default one, outside every `with`."""
    _was_bypassed = False
    """An iterator gave an element at once, because execution was eager."""

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Graph]:
        outer, scope.process.graph_mode = scope.process.graph_mode, True
        try:
            with _on_top(_defaults.graphs, self):
                yield self
        finally:
            scope.process.graph_mode = outer

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def finalize(self) -> None:
        """Nodes are not kept in a list that could grow, so there is nothing to guard against."""


Graph._first = Graph()


def get_default_graph() -> Graph:
    return _defaults.graphs[-1] if _defaults.graphs else Graph._first


def reset_default_graph() -> None:
    Graph._first = Graph()


def get_default_session() -> Session | None:
    return _defaults.sessions[-1] if _defaults.sessions else None


def disable_eager_execution() -> None:
    scope.process.graph_mode = True


def enable_eager_execution(config: Any = None, device_policy: Any = None, execution_mode: Any = None) -> None:
    scope.process.graph_mode = False


@op(lambda *, dtype, dims, name: Static(dtype, dims), outside=True)
def unfed(*, dtype: dtypes.DType, dims: Dims, name: str | None) -> Array:
    which = f"the placeholder {name!r}" if name else "a placeholder"
    raise ValueError(f"feed_dict has no value for {which} of {dtype!r} and shape {dims}")


@op(lambda default, *, dims: Static(default.dtype, dims), outside=True)
def _unless_fed(default: Array, *, dims: Dims) -> Array:
    return default


def _feedable(shape: Any) -> Dims:
    return as_dims([None if size == -1 else size for size in shape] if isinstance(shape, list | tuple) else shape)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Any:
    if not scope.symbolic():
        raise RuntimeError(f"a placeholder needs a graph: {NEEDS_A_GRAPH}")
    return unfed(dtype=dtypes.as_dtype(dtype), dims=_feedable(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Any:
    default = convert(input)
    merged(default._static.dims, _feedable(shape))
    return _unless_fed(default, dims=_feedable(shape))


def group(*inputs: Any, name: str | None = None) -> Operation:
    return Operation(*(tensor for leaf in nest.flatten(inputs) if leaf is not None for tensor in _tensors_of(leaf)))


def no_op(*arguments: Any, **options: Any) -> Operation:
    """Also stands for the initializers: there are no variables, and tables fill themselves."""
    return Operation()


def control_dependencies(control_inputs: Any) -> contextlib.AbstractContextManager[None]:
    """Within a function, effects always happen, and in order."""
    if scope.thread.recorder is None and any(isinstance(each, Symbol) for each in group(control_inputs).tensors):
        raise Unsupported("tf.control_dependencies is not supported in a graph; pass those inputs to Session.run too")
    return contextlib.nullcontext()


class ConfigProto:
    """Takes any settings, as none of them bears on results."""

    def __init__(self, **settings: Any) -> None:
        self.device_count: dict[str, int] = {}
        vars(self).update(settings)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, ConfigProto())


def _taken_apart(fetch: Any) -> Any:
    """A composite value as a nest of its tensors."""
    if isinstance(fetch, Tensor | Operation):
        return fetch
    if scope.process.real is not None and scope.process.real.is_real(fetch):
        raise Unsupported(f"this Session cannot run a {type(fetch).__name__} of real TensorFlow. {KEEP_A_MODEL}")
    if hasattr(fetch, "dense_shape"):
        return SparseTensorValue(fetch.indices, fetch.values, fetch.dense_shape)
    if hasattr(fetch, "row_splits"):
        return RaggedTensorValue(_taken_apart(fetch.values), fetch.row_splits)
    if isinstance(fetch, str):
        raise Unsupported(f"finding a tensor by its name ({fetch!r}) is not supported; pass the tensor")
    raise TypeError(f"a Session runs tensors and operations; got {fetch!r:.60}")


def _tensors_of(fetch: Any) -> list[Tensor]:
    leaves = nest.flatten(_taken_apart(fetch))
    return [tensor for leaf in leaves for tensor in (leaf.tensors if isinstance(leaf, Operation) else [leaf])]


def _fed(key: Any, value: Any) -> Iterator[tuple[int, Array]]:
    if isinstance(key, tuple):
        for pair in zip(key, value, strict=True):
            yield from _fed(*pair)
        return
    if not isinstance(key, Symbol):
        raise Unsupported(f"only a placeholder, or what is worked out from one, can be fed; got {key!r:.60}")
    if isinstance(value, Tensor):
        raise TypeError("a value in feed_dict cannot be a tensor; give a NumPy array, a list, a number or a string")
    array = as_array(value, key.dtype) if key.dtype is dtypes.string else np.array(value, key.dtype.numpy)
    if not compatible(array.shape, key._static.dims):
        raise ValueError(f"cannot feed a value of shape {array.shape} to {key.name}, whose shape is {key.shape}")
    yield id(key), array


class Session:
    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target:
            raise Unsupported(f"a Session on another machine ({target!r}) is not supported")
        self.graph = graph or get_default_graph()
        self._state: dict[Any, Any] = {}
        """The iterators that have been started, and their handles."""
        self._closed = False
        self._entered = contextlib.ExitStack()

    def run(self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None) -> Any:
        """NumPy values in the structure of `fetches`. Each operation that they need runs once."""
        if self._closed:
            raise RuntimeError("this Session is closed")
        parts = nest.map_leaves(_taken_apart, fetches)
        wanted = group(parts).tensors
        if self.graph._was_bypassed and any(isinstance(tensor, EagerTensor) for tensor in wanted):
            raise RuntimeError(
                f"get_next() was called eagerly, so each run would give the same element: {NEEDS_A_GRAPH}"
            )
        known = self._work_out(wanted, dict(pair for item in (feed_dict or {}).items() for pair in _fed(*item)))

        def result(leaf: Any) -> Any:
            if isinstance(leaf, Operation):
                return None
            array = _array(leaf, known)
            # An element's array is the caller's to keep. Any other may be a constant, or a view of one.
            fresh = isinstance(leaf, Symbol) and leaf.node is not None and leaf.node.op.name == "next_element"
            return array[()] if not array.ndim else array if fresh else array.copy()

        return nest.map_leaves(result, parts)

    def _work_out(self, tensors: Sequence[Tensor], fed: Mapping[int, Array]) -> dict[int, Array]:
        known, nodes = dict(fed), needed(tensors, given=fed)
        # A missing feed is found before any iterator moves.
        nodes.sort(key=lambda node: node.op is not unfed)
        draws = scope.process.draws
        with self.as_default(), scope.entered(None, draws), np.errstate(all="ignore"):
            for node in nodes:
                arrays = [_array(tensor, known) for tensor in node.inputs]
                results = node.op.run(arrays, node.attributes, draws.next_key() if node.op.keyed else 0)
                for symbol, array in zip(node.outputs, results if isinstance(results, tuple) else [results]):
                    known.setdefault(id(symbol), array)
        return known

    def as_default(self) -> contextlib.AbstractContextManager[Session]:
        return _on_top(_defaults.sessions, self)

    def close(self) -> None:
        self._closed = True
        self._state.clear()

    def __enter__(self) -> Session:
        self._entered.enter_context(self.graph.as_default())
        return self._entered.enter_context(self.as_default())

    def __exit__(self, *details: object) -> None:
        self._entered.close()
        self.close()


class InteractiveSession(Session):
    """The default session, until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        if graph is not None:
            self._entered.enter_context(graph.as_default())
        self._entered.enter_context(self.as_default())

    def close(self) -> None:
        self._entered.close()
        super().close()


def _array(tensor: Tensor, known: Mapping[int, Array]) -> Array:
    if isinstance(tensor, EagerTensor):
        return tensor.array
    if id(tensor) not in known:
        raise ValueError(f"{tensor!r} belongs to a traced function, and has no value outside it")
    return known[id(tensor)]


def _evaluate(fetch: Any, feed_dict: Any, session: Session | None) -> Any:
    if (session := session or get_default_session()) is None:
        raise ValueError("there is no default session; use `with tf.Session():`, or pass session=")
    return session.run(fetch, feed_dict)


Tensor._evaluate = _evaluate
