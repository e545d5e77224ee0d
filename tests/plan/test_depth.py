"""Chains that a loop has made very long."""

import pytest

import feedline as fl


def test_concat_in_a_loop_gives_every_row_in_order_and_resumes():
    ds = fl.range(1)
    for number in range(1, 400):
        part = fl.range(number, number + 1)
        ds = fl.concat(ds, part) if number % 50 else fl.concat(part, ds)
    expected = [*range(350, 0, -50), *(number for number in range(400) if number % 50 or not number)]
    first, second = iter(ds), iter(ds)
    rows = [next(first) for _ in range(123)]
    second.load_state_dict(first.state_dict())
    assert [row["id"] for row in [*rows, *second]] == expected
    assert len(ds) == 400


@pytest.mark.parametrize("stages", [400, 1200])
@pytest.mark.parametrize("stage", [lambda ds: ds.take(5), lambda ds: fl.interleave(ds, fl.range(1))])
def test_any_other_long_chain_is_refused_with_the_cause(stage, stages):
    with pytest.raises(fl.PlanError, match=r"chain of \d+ stages.*recursion limit.*one call"):
        ds = fl.range(3)
        for _ in range(stages):
            ds = stage(ds)
        list(ds)


def test_the_recursion_of_a_function_is_not_blamed_on_the_chain():
    def endless(row):
        return endless(row)

    with pytest.raises(RecursionError):
        list(fl.range(3).map(endless))
