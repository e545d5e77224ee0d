"""`Expr`, and the functions that start one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from feedline._arguments import whole
from feedline._columns.schema import NUMBER_TYPES, TEXT_TYPES
from feedline._expr.arithmetic import Arithmetic, Cast, Clip, Comparison, Log1p, Logic, Power
from feedline._expr.categories import HashBucket, HasLookup
from feedline._expr.op import ColumnRef, Constant, Op
from feedline._expr.sequences import Item, Length, Slice, Stack

Term: TypeAlias = Op | ColumnRef | Constant
_T = TypeVar("_T")
_PAST_ANY_LENGTH = 1 << 62


def _operator(kind: Callable[..., Op], symbol: str, *, reflected: bool = False) -> Callable[..., Expr]:
    def method(*operands: object) -> Expr:
        return _combined(partial(kind, symbol), operands[::-1] if reflected else operands)

    return method


class Expr:
    """A value for each row, computed from the row's columns.

    Start one with `fl.col`, and use it in `Dataset.with_columns` or `Dataset.filter`. An expression never changes, and
    can be pickled.

    It has the operators `+ - * / // % **`, `abs`, the comparisons, and `& | ^ ~` for bools. They work on each value of
    an array, and broadcast as NumPy's do within one row. A constant takes the type of the column beside it, so float32
    stays float32. An integer that would overflow raises `SchemaError` for its row.
    """

    # So that a NumPy number on the left gives way to the reflected operator.
    __array_ufunc__ = None

    def __init__(self, terms: tuple[Term, ...]) -> None:
        if not isinstance(terms, tuple):
            raise TypeError("start an expression with fl.col(name) or fl.lit(value)")
        # Each operation follows its operands, so that no walk over a long chain needs recursion.
        self._terms = terms

    __add__, __radd__ = _operator(Arithmetic, "+"), _operator(Arithmetic, "+", reflected=True)
    __sub__, __rsub__ = _operator(Arithmetic, "-"), _operator(Arithmetic, "-", reflected=True)
    __mul__, __rmul__ = _operator(Arithmetic, "*"), _operator(Arithmetic, "*", reflected=True)
    __truediv__, __rtruediv__ = _operator(Arithmetic, "/"), _operator(Arithmetic, "/", reflected=True)
    __floordiv__, __rfloordiv__ = _operator(Arithmetic, "//"), _operator(Arithmetic, "//", reflected=True)
    __mod__, __rmod__ = _operator(Arithmetic, "%"), _operator(Arithmetic, "%", reflected=True)
    __neg__, __abs__ = _operator(Arithmetic, "-"), _operator(partial(Arithmetic, template="abs({})"), "abs")
    __eq__, __ne__ = _operator(Comparison, "=="), _operator(Comparison, "!=")  # type: ignore[assignment]
    __lt__, __le__ = _operator(Comparison, "<"), _operator(Comparison, "<=")
    __gt__, __ge__ = _operator(Comparison, ">"), _operator(Comparison, ">=")
    __and__, __rand__ = _operator(Logic, "&"), _operator(Logic, "&", reflected=True)
    __or__, __ror__ = _operator(Logic, "|"), _operator(Logic, "|", reflected=True)
    __xor__, __rxor__ = _operator(Logic, "^"), _operator(Logic, "^", reflected=True)
    __invert__ = _operator(Logic, "~")

    def __pow__(self, exponent: float) -> Expr:
        plain = exponent.item() if isinstance(exponent, np.generic) else exponent
        if type(plain) not in (int, float) or not (plain == 0.5 or (plain >= 0 and plain % 1 == 0)):
            raise ValueError(f"an exponent must be 0.5, or a whole number that is not negative; got {exponent!r:.60}")
        return self._then(Power(plain))

    def log1p(self) -> Expr:
        """The logarithm of 1 + x, the same on every machine. Floats keep their type, and integers give float64."""
        return self._then(Log1p("{}.log1p()"))

    def clip(self, lower: Any = None, upper: Any = None) -> Expr:
        """Replace values beyond a bound by that bound. NaN stays NaN.

        Args:
            lower: The smallest value, as a number or an expression. None means no lower bound.
            upper: The largest value, as a number or an expression. None means no upper bound.
        """
        bounds = {name: bound for name, bound in (("lower", lower), ("upper", upper)) if bound is not None}
        if not bounds:
            raise ValueError("clip needs a lower bound, an upper bound or both")
        if all(isinstance(bound, int | float | np.number) for bound in (lower, upper)) and lower > upper:
            raise ValueError(f"clip's lower bound, {lower}, is above its upper bound, {upper}")
        return _combined(partial(Clip, tuple(bounds)), [self, *bounds.values()])

    def cast(self, dtype: Any) -> Expr:
        """Convert to another type of number, or between "bytes" and "str".

        A value that this would change raises `SchemaError` for its row, except that a float is rounded to a narrower
        float.

        Args:
            dtype: The new type, as a name such as "int32" or as a NumPy type.
        """
        name = dtype.__name__ if dtype is bytes or dtype is str else dtype
        if isinstance(name, np.dtype | type):
            name = np.dtype(name).name
        if not isinstance(name, str) or name not in NUMBER_TYPES + TEXT_TYPES:
            raise ValueError(f"cast takes one of {', '.join(NUMBER_TYPES + TEXT_TYPES)}; got {dtype!r:.60}")
        return self._then(Cast(name))

    def length(self) -> Expr:
        """Give what `len` would: the size of the first axis, or the number of bytes or characters."""
        return self._then(Length("{}.length()"))

    def __getitem__(self, key: int | slice) -> Expr:
        """A slice or one entry, along the axis that `length` measures. Negative numbers count from the end."""
        if not isinstance(key, slice):
            return self._then(Item(_position(key)))
        if key.step is not None and _position(key.step) != 1:
            raise ValueError(f"a slice of an expression can have no step; got {key.step}")
        start, stop = (None if each is None else _position(each) for each in (key.start, key.stop))
        return self._then(Slice(start or 0, stop))

    def hash_bucket(self, buckets: int) -> Expr:
        """Hash each text or integer to an int64 from 0 to `buckets - 1`.

        The result equals that of TensorFlow's `to_hash_bucket_fast`, and of Keras's `Hashing` with no salt.

        Args:
            buckets: The number of buckets, such as the size of an embedding table.
        """
        if (buckets := whole("the number of buckets", buckets, 1)) >= 2**63:
            raise ValueError(f"the number of buckets must fit int64; got {buckets}")
        return self._then(HashBucket(buckets))

    def lookup(self, vocabulary: HasLookup) -> Expr:
        """Give the int64 id of each text or integer.

        Args:
            vocabulary: A `fl.text.Vocabulary` of categories. A value that it lacks gets its `unknown_id`.
        """
        if not isinstance(vocabulary, HasLookup):
            raise TypeError(
                "lookup takes one vocabulary, from fl.text.Vocabulary.build_categories(ds, columns)[column] or "
                f"fl.text.Vocabulary(values, unit='categories'); got {vocabulary!r:.60}"
            )
        return self._then(vocabulary._lookup)

    def _then(self, op: Op) -> Expr:
        return Expr((*self._terms, op))

    def _fold(self, combine: Callable[[Any, list[_T]], _T]) -> _T:
        """The result of `combine(term, results of its operands)` for the last term."""
        results: list[_T] = []
        for term in self._terms:
            first = len(results) - term.arity
            results[first:] = [combine(term, results[first:])]
        return results[0]

    @property
    def _columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.name for term in self._terms if isinstance(term, ColumnRef)))

    def __repr__(self) -> str:
        return self._fold(lambda term, operands: term.text(*operands))  # type: ignore[no-any-return]

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self!r:.80} has a value for each row, so it is neither true nor false. Write &, | and ~ in place of "
            "and, or and not, with each comparison in brackets, as in (col('a') > 0) & (col('a') < 9)"
        )

    def _refuse_values(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            f"{self!r:.80} is an expression, and has no values until a dataset is read. Use its operators and methods, "
            "such as length(), or fl.stack, and give it to with_columns or filter"
        )

    # Python would otherwise call `__getitem__` for ever, and NumPy or a row would hold the expression as an object.
    __iter__ = __contains__ = __len__ = __array__ = _refuse_values


def _position(value: object) -> int:
    return max(-_PAST_ANY_LENGTH, min(whole("an expression's index", value, None), _PAST_ANY_LENGTH))


def _combined(make: Callable[[list[Constant | None]], Op], operands: Iterable[object]) -> Expr:
    terms = [each._terms if isinstance(each, Expr) else (Constant(each),) for each in operands]
    constants = [each[-1] if isinstance(each[-1], Constant) else None for each in terms]
    return Expr((*itertools.chain.from_iterable(terms), make(constants)))


def col(name: str) -> Expr:
    """Refer to a column in an expression, as in `ds.with_columns(price=fl.col("cents") / 100)`.

    Args:
        name: The column's name.
    """
    if not isinstance(name, str):
        raise TypeError(f"col takes one column's name; got {name!r:.60}")
    return Expr((ColumnRef(str(name)),))


def lit(value: Any) -> Expr:
    """Make an expression that is the same for every row.

    Args:
        value: A number, an array of numbers or a text. Used alone, a NumPy value keeps its type.
    """
    return value if isinstance(value, Expr) else Expr((Constant(value),))


def stack(*columns: Expr | str | float | Iterable[Expr | str | float]) -> Expr:
    """Join several values into one array for each row, as in `fl.stack("a", "b", fl.col("c").log1p())`.

    Each scalar gives one entry, and each array gives all of its own, end to end as in `np.hstack`.

    Args:
        *columns: Expressions, names of columns and numbers, or a list of those.
    """
    if any(isinstance(entry, set | frozenset) for entry in columns):
        raise TypeError("a set has another order in each process; give stack a list, such as sorted(names)")
    given = [each for entry in columns for each in ([entry] if _is_one(entry) else entry)]  # type: ignore[union-attr]
    if not given:
        raise ValueError("stack needs one or more columns")
    return _combined(Stack, [col(each) if isinstance(each, str) else each for each in given])


def _is_one(entry: object) -> bool:
    return isinstance(entry, Expr | str | bytes | np.ndarray) or not isinstance(entry, Iterable)


def named_exprs(columns: Mapping[str, Any] | None, more: Mapping[str, Any]) -> dict[str, Expr]:
    """Check the arguments of `with_columns`."""
    if not isinstance(columns, Mapping | None):
        raise TypeError(f"name each expression, as in with_columns(name=...) or with a dict; got {columns!r:.60}")
    exprs = {}
    for name, value in {**(columns or {}), **more}.items():
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a str; got {name!r:.60}")
        if isinstance(value, str):
            raise TypeError(f"for {name!r}, write fl.col({value!r:.60}) to mean a column or fl.lit(...) to mean text")
        if callable(value):
            raise TypeError(f"with_columns takes expressions such as fl.col('x') + 1; for {name!r}, use map")
        if not isinstance(value, Expr) and np.ndim(value):
            raise TypeError(
                f"for {name!r}, write fl.lit(...) to give every row this whole array, or fl.zip the dataset with "
                "fl.from_arrays to give each row one entry"
            )
        exprs[str(name)] = lit(value)
    return exprs
