"""Functions that make a small dataset for each element."""

import pytest

tf = pytest.importorskip("tensorflow")

from .comparing import reported, same  # noqa: E402

Dataset = tf.data.Dataset
INNER = {
    "copies": lambda n: Dataset.from_tensors((n, tf.as_string(n), [n, n])).repeat(n % 3),
    "pairs": lambda n: Dataset.from_tensors(tf.range(n % 2)).concatenate(Dataset.from_tensors(tf.range(n % 3))),
    "cuts": lambda n: Dataset.range(n % 7, -2, -1).skip(n % 3 - 1).take(n % 5 - 1).repeat(2),
    "endless": lambda n: Dataset.from_tensors(n).repeat().take(2),
    "batches": lambda n: Dataset.range(n % 6).batch(2),
}


@pytest.mark.parametrize("name", INNER)
def test_their_elements_are_tensorflows(name):
    rows = Dataset.range
    same(lambda: [list(rows(22).flat_map(INNER[name])), list(rows(11).interleave(INNER[name], 3, 2))])


@pytest.mark.parametrize(
    ("window", "batch"),
    [((4, 1, 1, True), (4,)), ((3, 7, 2), (3, True)), ((1, 2), (1, True)), ((4, 3), (4,)), ((4, 2, 1, True), (2,))],
)
def test_batches_of_windows_are_tensorflows(window, batch):
    def program():
        # Its rows come in several blocks.
        rows = Dataset.range(9).concatenate(Dataset.range(9, 11)).concatenate(Dataset.range(11, 30))
        pairs = rows.map(lambda n: (n, [n, -n])).window(*window)
        return [
            list(rows.window(*window).flat_map(lambda each: each.batch(*batch)).repeat(2)),
            list(pairs.flat_map(lambda a, b: Dataset.zip(a.batch(*batch), b.batch(*batch)))),
            list(pairs.flat_map(lambda a, b: Dataset.zip(b.batch(*batch), a.batch(*batch)))),
        ]

    same(program)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(200).flat_map(lambda n: Dataset.from_tensors(n).repeat(n % 4)),
        lambda: Dataset.range(302).window(3, 1, 1, True).flat_map(lambda each: each.batch(3)).map(tf.reduce_sum),
    ],
)
def test_an_iterator_resumes_among_them(tmp_path, make):
    def program():
        rows = iter(make())
        checkpoint, found = tf.train.Checkpoint(rows=rows), []
        for steps in (1, 2, 100, 153, 1, 43):
            found += [int(next(rows)) for _ in range(steps)]
            path = checkpoint.write(str(tmp_path / "state"))
            next(rows, None)
            checkpoint.read(path)
        return found

    same(program)


@pytest.mark.parametrize(("count", "length", "falls_back"), [(300, 2, True), (3, 2, False), (300, 1000, False)])
def test_many_that_need_a_plan_fall_back(count, length, falls_back):
    def program():
        return next(iter(Dataset.range(count).flat_map(lambda n: Dataset.range(length).map(lambda k: k + n))))

    _, [line] = reported(program, strict=False)
    assert ("small dataset for each element" in line) == falls_back
