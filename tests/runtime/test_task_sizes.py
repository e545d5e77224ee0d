"""A step gets many rows at once unless the rows themselves are costly."""

import time

import pytest

import feedline as fl
from feedline import ext


def work(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def sizes_of_calls(rows, cost):
    sizes = []

    class Step(ext.RandomStep):
        def apply(self, values, random):
            sizes.append(len(values))
            cost(len(values))
            return values

    assert [row["id"] for row in fl.range(rows).transform("id", Step())] == list(range(rows))
    return sizes


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("cost", [lambda rows: time.sleep(0.012), lambda rows: work(0.012)], ids=["waits", "works"])
def test_a_cost_for_each_call_is_spread_over_many_rows(tune, threads, cost):
    tune(threads)
    assert len(sizes_of_calls(2000, cost)) < 200


def test_costly_rows_are_still_shared_out(tune):
    tune(3)
    assert max(sizes_of_calls(30, lambda rows: work(0.012 * rows))) <= 4
