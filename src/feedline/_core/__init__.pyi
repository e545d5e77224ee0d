from feedline._columns.column import Array

from . import augment as augment
from . import compressed as compressed
from . import counter_rng as counter_rng
from . import csv as csv
from . import example as example
from . import expr as expr
from . import float_images as float_images
from . import framing as framing
from . import image as image
from . import json_lines as json_lines
from . import mindrecord_decode as mindrecord_decode
from . import mindrecord_encode as mindrecord_encode
from . import padding as padding
from . import positions as positions
from . import tar as tar
from . import text as text

def empty(nbytes: int, /) -> Array:
    """Uninitialised uint8, from memory that is recycled once no array uses it."""

def recycle_for(threads: int, /) -> None:
    """Set for how many threads idle memory is kept, and free what is over."""

def idle_bytes() -> int: ...
def copy_spans(data: Array, starts: Array, sizes: Array, out: Array, places: Array, /) -> None:
    """Copy those parts of `data` to those places in `out`. Both are uint8."""

def set_row(rows: Array, index: int, value: object, /) -> bool:
    """`rows[index] = value`, if that is a plain copy of numbers of the same type and shape."""

def force_portable(portable: bool, /) -> None:
    """Turn the vector paths off, or on again, for the whole process."""

def use_vector_paths() -> bool: ...
