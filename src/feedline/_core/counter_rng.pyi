from collections.abc import Sequence

from feedline._columns.column import Array

def mix(keys: Array, salts: int | Array, /) -> Array:
    """Of uint64 with one axis, and one salt or one for each."""

def uniform_draws(keys: Array, count: int, /) -> Array:
    """`count` float64 for each key, end to end."""

def philox_words(states: Array, count: int, /) -> Array:
    """`count` uint32 for each state, end to end. A state is three uint64: the halves of the counter, and the key."""

def row_keys(row_ids: Array, seed: int, by_content: bool, /) -> Array:
    """A uint64 for each row: a mix of its salt, the seed, its record number and, if asked, its checksum."""

def permute(positions: Array, count: int, side: int, round_keys: Sequence[int], /) -> Array:
    """Where a Feistel network over `side` x `side` numbers takes each, applied until the result is below `count`."""

def draw_inputs(seed: int, first: int, draws: int, edges: Array, /) -> Array:
    """The input that each draw from `first` on chooses, given the running totals of the weights."""

def count_draws(inputs: Array, left: Array, /) -> tuple[int, Array, Array]:
    """The draws before one whose input has none `left`; how many chose the same before each; and each input's."""
