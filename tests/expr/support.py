import numpy as np

import feedline as fl


def described(value):
    """A value in a form that is equal only if its type, its shape and its bits are."""
    if isinstance(value, dict):
        return {name: described(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(described, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.name, value.shape, repr(value.tolist())
    return value


def outcomes(ds):
    """Each row, or the message of the error that stands in its place."""
    found, rows = [], iter(ds)
    while True:
        try:
            found.append(next(rows))
        except StopIteration:
            return found
        except fl.SchemaError as error:
            found.append(str(error))


def results(expr, **columns):
    """The expression's value for each row, or its error's message."""
    rows = outcomes(fl.from_arrays(columns).with_columns(result=expr))
    return [row if isinstance(row, str) else row["result"] for row in rows]
