"""Numbers have the values that exact arithmetic gives, whichever way of parsing their neighbours bring about."""

import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import feedline as fl

pytestmark = pytest.mark.filterwarnings("ignore::feedline.errors.FeedlineWarning")


def read(save, cells, field):
    path = save("id,x\n" + "".join(f"{number},{cell}\n" for number, cell in enumerate(cells)))
    return {row["id"]: row["x"] for row in fl.read_csv(path, {"id": "int64", "x": field}).skip_errors()}


def nearest(text, dtype):
    guess, exact = dtype(float(text)), Fraction(text)
    near = guess, np.nextafter(guess, dtype(-np.inf)), np.nextafter(guess, dtype(np.inf))
    return min(near, key=lambda each: (abs(Fraction(float(each)) - exact), each.view(f"u{each.itemsize}") % 2))


@pytest.mark.parametrize("neighbour", ["1", "+1"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_is_the_nearest(dtype, neighbour, save):
    rng, cells = random.Random(0), [neighbour]
    for _ in range(300):
        value = np.float32(rng.uniform(-1, 1) * 10 ** rng.randrange(-12, 12))
        middle = (Decimal(float(value)) + Decimal(float(np.nextafter(value, np.float32(np.inf))))) / 2
        cells += [str(value), f"{middle:.15e}", f"{middle:f}", f"{middle:.{rng.randrange(12)}f}"]
    assert list(read(save, cells, dtype.__name__).values()) == [nearest(cell, dtype) for cell in cells]


@pytest.mark.parametrize("block_rows", [1, None])
@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_an_integer_fits_its_type_or_costs_its_row(name, block_rows, save, tune):
    tune(block_rows=block_rows)
    least, most = int(np.iinfo(name).min), int(np.iinfo(name).max)
    numbers = [least - 1, least, most, most + 1, 2**64 + 1, *(10**digits - 1 for digits in range(21))]
    cells = [form.format(number) for number in numbers for form in ("{}", '" {}.0"')] + ["NA", ""]
    expected = [number for number in numbers for _ in range(2)] + [5, 5]
    found = read(save, cells, fl.Field(name, default=5))
    assert found == {row: number for row, number in enumerate(expected) if least <= number <= most}
