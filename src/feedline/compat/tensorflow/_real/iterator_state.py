"""The layer's iterators in a `tf.train.Checkpoint`."""

from __future__ import annotations

import json
from typing import Any

import tensorflow as tf

from feedline._internal import Seed, properties
from feedline.compat._errors import Unsupported
from feedline.compat.tensorflow._data.iterators import OwnedIterator


def hold(iterator: OwnedIterator) -> None:
    """From now on it never reads ahead of the position that a checkpoint would save."""
    if iterator._moved and not iterator._checkpointed:
        raise Unsupported("put the iterator into the Checkpoint before a tf.function uses it, as that reads ahead")
    iterator._checkpointed = True


def state_of(iterator: OwnedIterator) -> IteratorState:
    """Always the same one, since a checkpoint knows an object by its identity."""
    hold(iterator)
    return vars(iterator).setdefault("_state", IteratorState(iterator))  # type: ignore[no-any-return]


class IteratorState(tf.train.experimental.PythonState):  # type: ignore[misc]
    def __init__(self, iterator: OwnedIterator) -> None:
        self._iterator = iterator

    def _seeds(self) -> list[Seed]:
        """The tokens have those of the datasets that a function makes."""
        inner = (token for token in self._iterator._dataset.node._tokens if isinstance(token, Seed))
        return [*properties.seeds(self._iterator._started()._plan), *inner]

    def _unseeded_functions(self) -> list[int]:
        return [token for token in self._iterator._dataset.node._tokens if isinstance(token, int)]

    def serialize(self) -> str:
        seeds = [seed.value for seed in self._seeds()]
        return json.dumps([self._iterator._started().state_dict(), seeds, self._unseeded_functions()])

    def deserialize(self, string_value: Any) -> None:
        rows, (state, seeds, functions) = self._iterator._started(), json.loads(string_value)
        if functions != self._unseeded_functions() and properties.chance_picks_rows(rows._plan):
            raise Unsupported(
                "this iterator cannot be restored in another run, as random numbers with no seed may decide which rows "
                "it has; call tf.random.set_seed before building the dataset"
            )
        # A shuffle with no seed has drawn another in this run.
        if len(seeds) == len(ours := self._seeds()):
            properties.replace_seeds(rows._plan, zip(ours, seeds))
        # A state from the end of a pass would start the next.
        if state["ended"]:
            rows.close()
        else:
            rows.load_state_dict(state)
