"""Types of results, values that do not fit, and `log1p`."""

import decimal
import hashlib

import numpy as np
import pytest

import feedline as fl
from feedline import _core
from tests.expr.support import results

a, b = fl.col("a"), fl.col("b")


@pytest.mark.parametrize(
    ("expr", "first", "second", "wanted"),
    [
        (a * 0.5 + np.float64(1), "float32", "bool", "float32"),
        (a - np.array([1.0]), "float32", "bool", "float32"),
        (a * fl.lit(np.int32(2)), "uint8", "bool", "uint8"),
        (fl.lit(np.int8(2)) + np.int8(1), "bool", "bool", "int8"),
        (a * 1e6, "float16", "bool", "float64"),
        (a / 3, "float16", "bool", "float16"),
        (a + 1, "uint8", "bool", "uint8"),
        (a + 1000, "uint8", "bool", "int64"),
        (a * -1, "uint8", "bool", "int64"),
        (a + 2**63, "uint64", "bool", "uint64"),
        (a + 1.0, "int8", "bool", "float64"),
        (a / b, "int8", "int8", "float64"),
        (a + b, "int8", "uint8", "int16"),
        (a + b, "int64", "uint64", "int64"),
        (a + b, "int64", "float32", "float64"),
        (a * b, "float32", "bool", "float32"),
        (a + b, "bool", "bool", "int64"),
        (a**2.0, "int8", "bool", "float64"),
        (a**0, "int8", "bool", "int8"),
        (a.log1p(), "int8", "bool", "float64"),
        (a.log1p(), "float16", "bool", "float16"),
        (a.clip(0, 1), "float32", "bool", "float32"),
        (fl.stack(a, b, 0), "float32", "uint8", "float32"),
    ],
    ids=repr,
)
def test_the_type_of_a_result(expr, first, second, wanted):
    ds = fl.from_arrays({"a": np.ones(3, first), "b": np.ones(3, second)}).with_columns(result=expr)
    assert {row["result"].dtype.name for row in ds} == {fl.Field(ds.schema["result"]).type} == {wanted}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
@pytest.mark.parametrize("operation", ["a + b", "a - b", "a * b", "a // b", "a % b", "-a", "abs(a)", "a ** 3"])
def test_integers_are_exact_or_an_error(operation, dtype):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = sorted({least, max(least, -1), 0, 1, 2, most // 2 + 1, most})
    pairs = [(one, other) for one in edges for other in edges]
    first, second = np.array(pairs, dtype).T
    for (one, other), found in zip(pairs, results(eval(operation), a=first, b=second), strict=True):
        if not other and operation in ("a // b", "a % b"):
            assert "divided by zero" in found
        elif least <= (exact := eval(operation, {"a": one, "b": other})) <= most:
            assert int(found) == exact
        else:
            assert f"does not fit {dtype}" in found


def test_a_quotient_that_wraps_is_found_between_the_extreme_divisors():
    found = results(a // b, a=np.int8([-128, -128, -128]), b=np.int8([-2, -1, 2]))
    assert found[::2] == [64, -64] and "128 does not fit int8" in found[1]


def test_large_integers_compare_exactly():
    ids = np.array([2**63 - 1, 2**63 - 2], np.int64)
    assert results(a == b, a=ids, b=np.array([2**63 - 2] * 2, np.uint64)) == [False, True]
    assert results(a == 2**64 - 1, a=np.array([2**64 - 1, 2**64 - 2], np.uint64)) == [True, False]


def test_floats_give_infinity_and_nan_with_no_warning(recwarn):
    found = results((a / 0).clip(-5, 5), a=np.array([1, 0, -1], np.float32))
    np.testing.assert_equal(found, [5, np.nan, -5])
    assert not recwarn.list


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("int8", 127, 128),
        ("uint8", 0, -1),
        ("int64", 2.0, 2.5),
        ("int64", 0.0, np.nan),
        ("bool", 1, 2),
        ("float32", 0.1, 1e300),
        ("float32", 2**24, 2**24 + 1),
    ],
)
def test_a_cast_that_would_change_a_value_fails_for_that_row(dtype, good, bad):
    before, failed, after = results(a.cast(dtype), a=np.array([good, bad, good]))
    assert before == after == np.dtype(dtype).type(good)
    assert f"result=col('a').cast('{dtype}'): the value {bad} does not fit {dtype}" in failed


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log1p_is_within_one_unit_and_the_same_on_every_path(dtype):
    rng = np.random.default_rng(0)
    x = np.ldexp(rng.integers(2**52, 2**53, 900) / 2**53, np.r_[rng.integers(-60, 100, 300), rng.integers(-2, 3, 600)])
    x = np.r_[x, -x[x < 1]].astype(dtype)
    (found,) = results(a.log1p(), a=x[None])
    with decimal.localcontext(decimal.Context(60)):
        for given, result, unit in zip(x.tolist(), found.tolist(), np.spacing(abs(found)).tolist()):
            assert abs((decimal.Decimal(given) + 1).ln() - decimal.Decimal(result)) < unit
    _core.force_portable(True)
    try:
        assert np.array(results(a.log1p(), a=x)).tobytes() == found.tobytes()
    finally:
        _core.force_portable(False)


def test_log1p_gives_the_bits_that_it_always_has():
    x = np.arange(-999, 5000) / 1000
    found = b"".join(results(a.log1p(), a=x.astype(dtype)[None])[0].tobytes() for dtype in ("float32", "float64"))
    assert hashlib.sha256(found).hexdigest()[:16] == "ee29e4da1cd53b9c"


def test_log1p_at_the_edges():
    x = np.array([0.0, -0.0, -1, -2, np.inf, -np.inf, np.nan, 5e-324, 1e-20])
    wanted = [0.0, -0.0, -np.inf, np.nan, np.inf, np.nan, np.nan, 5e-324, 1e-20]
    assert repr(list(map(float, results(a.log1p(), a=x)))) == repr(wanted)
