"""Operations on each value: arithmetic, comparisons, logic, `clip`, `log1p` and `cast`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._columns.cast import cast_exactly
from feedline._columns.column import Array, Column, Ragged
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES, Field, type_string
from feedline._columns.text import Stored, Text
from feedline._core import expr as native
from feedline._expr import kernels
from feedline._expr.op import Constant, Elementwise, NativeOp, Op
from feedline._expr.operands import aligned, as_texts, element_of, is_constant, is_empty, repeated, shaped, values_of
from feedline._expr.type_rules import broadcast, common_type, float_type, number_type
from feedline.errors import SchemaError

_FUNCTIONS: dict[str, np.ufunc] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.true_divide, "//": np.floor_divide, "%": np.remainder,
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "&": np.logical_and, "|": np.logical_or, "^": np.logical_xor,
}  # fmt: skip
_PREFIXES: dict[str, np.ufunc] = {"-": np.negative, "abs": np.absolute, "~": np.logical_not}


def converted(values: Array, dtype: np.dtype[Any]) -> Array:
    """In a type that `common_type` has chosen. Only a uint64 may not fit."""
    if values.dtype == dtype:
        return values
    if is_constant(values):
        return repeated(np.ascontiguousarray(converted(values[:1], dtype)), len(values))
    return _cast(values, dtype) if values.dtype == np.uint64 and dtype.kind == "i" else values.astype(dtype)


def _cast(values: Array, dtype: np.dtype[Any]) -> Array:
    try:
        return cast_exactly(values, dtype, round_floats=True)
    except ValueError as error:
        hint = "Clip it or choose a wider type; to round a float down, write (x // 1) first"
        raise SchemaError(str(error), "For a bool, compare it with 0" if dtype.kind == "b" else hint) from None


def _exactly(function: np.ufunc, *operands: Array) -> Array:
    """The function's result, unless it is an integer that has wrapped around."""
    result: Array = function(*operands)
    if result.dtype.kind not in "iu" or not result.size:
        return result
    if function in (np.floor_divide, np.remainder) and not operands[1].all():
        raise SchemaError("an integer is divided by zero", "Filter out such rows first, or cast to a float")
    # Unless the extreme operands wrap, none do.
    may_wrap = function is not np.remainder and len(_wrapped(function, *np.ix_(*map(_extremes, operands))))
    if may_wrap and len(wrapped := _wrapped(function, *operands)):
        hint = "Cast to a wider type first, as in cast('int64') or cast('float64')"
        raise SchemaError(f"the result {wrapped[0]:.0f} does not fit {result.dtype.name}", hint)
    return result


def _extremes(values: Array) -> Array:
    """The least, the greatest and -1 if it lies between, as that divisor gives the largest quotient."""
    least, most = int(values.min()), int(values.max())
    return np.array([least, most, min(max(least, -1), most)], values.dtype)


def _wrapped(function: np.ufunc, *operands: Array) -> Array:
    """The true results of those that wrap, which moves one by a multiple of the type's range: more than rounding."""
    result, nearly = function(*operands), function(*operands, dtype=np.float64)
    return nearly[abs(nearly - result) >= 2.0 ** (8 * result.itemsize - 1)]  # type: ignore[no-any-return]


class Promoting(Op):
    """Its operands meet in one type. `constants` has an entry for each, which is None unless that is a constant."""

    def __init__(self, symbol: str, constants: Sequence[Constant | None], template: str = "") -> None:
        super().__init__(template or (f"({{}} {symbol} {{}})" if len(constants) == 2 else f"({symbol}{{}})"))
        self.symbol, self.constants, self.arity = symbol, tuple(constants), len(constants)
        self._types: dict[tuple[str, ...], np.dtype[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Running it must not change the digest of a function that holds it."""
        return {**vars(self), "_types": {}}

    def common(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        if elements not in self._types:
            dtypes = [number_type(self.symbol, element) for element in elements]
            constants = [each.numbers if each else None for each in self.constants]
            self._types[elements] = common_type(dtypes, constants)
        return self._types[elements]


class _Broadcasting(Promoting, Elementwise):
    def operand_type(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        return self.common(elements)

    def result_type(self, elements: tuple[str, ...]) -> str:
        return self.operand_type(elements).name

    def function(self, *operands: Array) -> Array:
        return _exactly((_FUNCTIONS if self.arity == 2 else _PREFIXES)[self.symbol], *operands)

    def field(self, *operands: Field) -> Field:
        element = self.result_type(tuple(each.type for each in operands))
        return Field(type_string(element, broadcast([each.shape for each in operands])))

    def compute(self, *operands: Any) -> Stored:
        dtype = self.operand_type(tuple(map(element_of, operands)))
        arrays, offsets = aligned(operands)
        return _column(self.function(*[converted(array, dtype) for array in arrays]), offsets)


def _column(values: Array, offsets: Array | None) -> Column:
    return values if offsets is None else Ragged(values, offsets)


class Arithmetic(_Broadcasting):
    def operand_type(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        common = self.common(elements)
        return float_type(common) if self.symbol == "/" else np.dtype(np.int64) if common.kind == "b" else common


class Power(Arithmetic):
    """By multiplying, or a square root. The bits of NumPy's `power` depend on the CPU."""

    def __init__(self, exponent: float) -> None:
        super().__init__("**", [None], f"({{}} ** {exponent!r})")
        self.exponent = exponent

    def operand_type(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        dtype = super().operand_type(elements)
        return float_type(dtype) if isinstance(self.exponent, float) else dtype

    def function(self, *operands: Array) -> Array:
        (base,) = operands
        if self.exponent == 0.5:
            return np.sqrt(base)
        result = base.copy() if self.exponent else np.ones(base.shape, base.dtype)
        for bit in f"{int(self.exponent):b}"[1:]:
            result = _exactly(np.multiply, result, result)
            result = _exactly(np.multiply, result, base) if bit == "1" else result
        return result


class Comparison(_Broadcasting):
    """Text compares by its bytes, and str counts as its UTF-8."""

    def operand_type(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        if any(element in TEXT_TYPES for element in elements):
            raise SchemaError(f"cannot compare {elements[0]} with {elements[1]}")
        return self.common(elements)

    def result_type(self, elements: tuple[str, ...]) -> str:
        if not set(elements) <= set(TEXT_TYPES):
            self.operand_type(elements)
        return "bool"

    def compute(self, *operands: Any) -> Stored:
        if (texts := as_texts(operands)) is None:
            return super().compute(*operands)
        one, other = texts
        spans, offsets = aligned([one.spans, other.spans])
        first, second = np.broadcast_arrays(*spans)
        signs = native.compare(one.data, first, other.data, second).reshape(first.shape[:-1])
        return _column(_FUNCTIONS[self.symbol](signs, 0), offsets)


class Logic(_Broadcasting):
    def operand_type(self, elements: tuple[str, ...]) -> np.dtype[Any]:
        for element in elements:
            if element != "bool":
                hint = "Put each comparison in brackets, as in (col('a') > 0) & (col('b') != 0)"
                raise SchemaError(f"{self.symbol} takes bool, but found {element}", hint)
        return np.dtype(np.bool_)


class Clip(_Broadcasting):
    def __init__(self, bounds: Sequence[str], constants: Sequence[Constant | None]) -> None:
        """`bounds` names the operands after the first: "lower", "upper" or both."""
        super().__init__("clip", constants, f"{{}}.clip({', '.join(name + '={}' for name in bounds)})")
        self.bounds = tuple(bounds)

    def function(self, *operands: Array) -> Array:
        values = operands[0]
        # NumPy's `maximum` leaves the sign of a zero to the CPU.
        for name, bound in zip(self.bounds, operands[1:]):
            values = np.where(values < bound if name == "lower" else values > bound, bound, values)
        return values


class Log1p(NativeOp):
    def field(self, *operands: Field) -> Field:
        return Field(type_string(float_type(number_type("log1p", operands[0].type)).name, operands[0].shape))

    def argument(self, column: Any) -> Array:
        number_type("log1p", element_of(column))
        return values_of(column)

    kernel = staticmethod(kernels.log1p_of_each)


class Cast(Elementwise):
    def __init__(self, element: str) -> None:
        super().__init__(f"{{}}.cast({element!r})")
        self.element = element

    def _check(self, given: str) -> None:
        if given not in (TEXT_TYPES if self.element in TEXT_TYPES else NUMBER_TYPES):
            hint = "A cast goes from number to number, or between bytes and str"
            raise SchemaError(f"cannot cast {given} to {self.element}", hint)

    def field(self, *operands: Field) -> Field:
        self._check(operands[0].type)
        return Field(type_string(self.element, operands[0].shape))

    def compute(self, column: Any) -> Stored:
        if is_empty(column):
            return shaped(column, np.empty(0, Field(self.element).dtype))
        self._check(element_of(column))
        if isinstance(column, Text):
            if self.element == "str" and not column.is_str and not column.is_utf8().all():
                raise SchemaError("the bytes are not UTF-8")
            return Text(column.data, column.spans, self.element == "str")
        values = values_of(column)
        result = _cast(values, np.dtype(self.element))
        return shaped(column, (values.copy() if result is values else result).reshape(-1))
