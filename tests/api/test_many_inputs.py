"""Combinations of very many inputs."""

import sys

import pytest

import feedline as fl


def calls(function):
    made = []
    sys.setprofile(lambda frame, event, arg: made.append(None))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(made)


@pytest.mark.parametrize("combine", [fl.concat, fl.interleave, fl.zip, lambda parts: fl.mix(parts, seed=0)])
def test_many_inputs_take_linear_work(combine):
    def work(count):
        return calls(lambda: list(combine([fl.range(3).rename(id=f"{n * (combine is fl.zip)}") for n in range(count)])))

    assert work(400) < 5 * work(100)


@pytest.mark.parametrize("nesting", [280, 400])
def test_concats_nested_by_a_loop_can_be_counted(nesting):
    ds = fl.range(1)
    for _ in range(nesting):
        ds = fl.concat(ds, fl.range(1))
    assert len(ds) == len(list(ds)) == nesting + 1
