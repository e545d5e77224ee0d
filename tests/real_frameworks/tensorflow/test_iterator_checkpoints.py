"""A restored iterator gives exactly the elements that were left."""

import pytest
import tensorflow as tf

import feedline.compat
from tests.real_frameworks.tensorflow.comparing import plain, reported, same, shifted

Dataset = tf.data.Dataset


def seeded():
    return Dataset.range(14).shuffle(5, seed=2).repeat(3).batch(4)


def unseeded():
    noisy = Dataset.range(14).shuffle(9).map(lambda n: n * 1000 + tf.random.uniform([], 0, 1000, tf.int64))
    return noisy.repeat(3).batch(4)


def cached():
    return Dataset.range(14).shuffle(9, seed=1).shuffle(3).cache().shuffle(5).batch(4)


def falling_back():
    return shifted(Dataset.range(14).shuffle(9).batch(4)).repeat(3).prefetch(2)


in_graph = tf.function(lambda rows: next(rows))


@pytest.mark.parametrize("step", [next, in_graph], ids=["eager", "graph"])
@pytest.mark.parametrize("build", [seeded, unseeded, cached, falling_back])
def test_from_the_start_to_the_end_of_a_later_epoch(build, step, tmp_path):
    def program():
        dataset = build()
        list(dataset)
        rows, seen, paths = iter(dataset), [], {}
        for place in range(len(dataset) + 1):
            if place % 4 != 2:
                paths[place] = tf.train.Checkpoint(rows=rows).write(str(tmp_path / str(place)))
            seen += [step(rows)] if place < len(dataset) else list(rows)
        paths[len(seen) + 1] = tf.train.Checkpoint(rows=rows).write(str(tmp_path / "ended"))
        for place, path in paths.items():
            # A pipeline that is built again draws other seeds, as in a new process.
            later = rows if place % 2 else iter(build())
            tf.train.Checkpoint(rows=later).read(path).assert_consumed()
            assert plain(list(later)) == plain(seen[place:]), place

    reported(program, strict=build is not falling_back)


def test_later_epochs_are_the_originals(tmp_path):
    def program():
        datasets = [Dataset.range(9).shuffle(9, seed=1).batch(2) for _ in range(2)]
        list(datasets[0])
        rows = iter(datasets[0])
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(rows=rows), str(tmp_path), 1)
        next(rows)
        path = manager.save()
        tf.train.Checkpoint(rows=(later := iter(datasets[1]))).restore(path)
        return list(later), list(datasets[1]), list(datasets[1])

    same(program)


def test_an_error_is_not_raised_again(tmp_path):
    def program():
        rows = iter(Dataset.from_tensor_slices(["1", "x", "3"]).map(tf.strings.to_number))
        with pytest.raises(tf.errors.InvalidArgumentError):
            list(rows)
        checkpoint = tf.train.Checkpoint(rows=rows)
        checkpoint.read(checkpoint.write(str(tmp_path / "state")))
        return list(rows)

    same(program)


def test_numpy_iterators():
    def program():
        rows, later = seeded().as_numpy_iterator(), seeded().as_numpy_iterator()
        next(rows)
        later.restore(rows.save())
        return list(later)

    same(program)


def test_saving_inside_a_function(tmp_path):
    def program():
        rows, later = iter(seeded()), iter(seeded())
        checkpoint = tf.train.Checkpoint(rows=rows)
        tf.function(lambda: (next(rows), checkpoint.write(str(tmp_path / "state")), next(rows)))()
        tf.train.Checkpoint(rows=later).read(str(tmp_path / "state"))
        return list(later)

    same(program)


def test_a_checkpoint_of_the_original_falls_back(tmp_path):
    rows = iter(seeded())
    next(rows)
    path = tf.train.Checkpoint(rows=rows).write(str(tmp_path / "state"))

    def program():
        later = iter(dataset := seeded())
        next(later)
        tf.train.Checkpoint(rows=later).read(path)
        found = [next(later)]
        again = tf.train.Checkpoint(rows=later).write(str(tmp_path / "again"))
        tf.train.Checkpoint(rows=later).read(again)
        return found, list(later), list(dataset)

    assert any("a checkpoint that TensorFlow wrote" in line for line in same(program, strict=False))
    with pytest.raises(feedline.compat.FallbackError):
        reported(program)


def test_a_checkpoint_of_other_data_is_refused(tmp_path):
    def program():
        rows = iter(Dataset.range(9).batch(2))
        next(rows)
        path = tf.train.Checkpoint(rows=rows).write(str(tmp_path / "state"))
        for other in Dataset.range(9).skip(1).batch(2), shifted(Dataset.range(9)).batch(2):
            with pytest.raises(tf.errors.FailedPreconditionError):
                tf.train.Checkpoint(rows=iter(other)).read(path)

    reported(program, strict=False)
