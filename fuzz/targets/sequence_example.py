"""As `example`, for SequenceExample payloads."""

from functools import partial

import numpy as np

from targets import example

API_EVERY = example.API_EVERY
ROWS = [
    {"a": 1, "b": np.float32([0.5]), "s": [np.int64([1, 2]), np.int64([300, -4])], "t": [[b"x"], [b"yz"]]},
    {"a": 2, "b": np.float32([1.5]), "s": [np.arange(0, 30_000, 500), np.int64([])], "t": [[b""], [b"1234"]]},
    {"a": 3, "b": np.float32([2.5]), "s": [np.int64([5, 6])], "t": [[b"one", b"two"]]},
]

seeds = partial(example.seeds, ROWS, "sequence_example")
check_core = partial(example.check_core, sequence=True)
check_api = partial(example.check_api, sequence=True)
