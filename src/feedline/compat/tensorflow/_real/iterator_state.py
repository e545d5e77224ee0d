"""The layer's iterators in a `tf.train.Checkpoint`."""

from __future__ import annotations

import json
from typing import Any

import tensorflow as tf

from feedline.compat._errors import Unsupported
from feedline.compat.tensorflow._data.iterators import OwnedIterator


class IteratorState(tf.train.experimental.PythonState):  # type: ignore[misc]
    def __init__(self, iterator: OwnedIterator) -> None:
        if iterator._moved and not iterator._checkpointed:
            raise Unsupported("put the iterator into the Checkpoint before a tf.function uses it, as that reads ahead")
        self._iterator, iterator._checkpointed = iterator, True

    def serialize(self) -> str:
        return json.dumps(self._iterator._started().state_dict())

    def deserialize(self, string_value: Any) -> None:
        rows, state = self._iterator._started(), json.loads(string_value)
        # A state from the end of a pass would start the next.
        if state["ended"]:
            rows.close()
        else:
            rows.load_state_dict(state)
