"""What the tests of text, JSON Lines and fixed-length files share."""

import json

import numpy as np

import feedline as fl

TUNINGS = [{"block_rows": 1, "threads": 1}, {"block_rows": 7, "threads": 3}, {"block_bytes": 37}, {}]


def plain(value):
    """A value with its types spelt out, so that == compares them too."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.tolist()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    return list(map(plain, value)) if isinstance(value, list) else value


def outcomes(rows):
    """Each row, or the message of the error in its place."""
    found, iterator = [], iter(rows)
    while True:
        try:
            found.append(plain(next(iterator)))
        except StopIteration:
            return found
        except fl.FeedlineError as error:
            found.append(str(error))


def check_resuming(dataset, expected):
    iterator = iter(dataset)
    for done in range(len(expected) + 1):
        resumed = iter(dataset)
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert list(map(plain, resumed)) == expected[done:]
        next(iterator, None)
