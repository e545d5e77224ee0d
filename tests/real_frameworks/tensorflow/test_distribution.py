"""MirroredStrategy on two CPU devices. They must be set up before TensorFlow first runs, so this starts a process."""

import subprocess
import sys
from pathlib import Path

import tensorflow as tf

from tests.real_frameworks.tensorflow.comparing import plain, reported, same, shifted
from tests.real_frameworks.tensorflow.test_interception import digest, model_and_rows
from tests.real_frameworks.tensorflow.test_iterator_checkpoints import unseeded
from tests.support import isolation

Dataset = tf.data.Dataset
# Keras comes first, so that feedline meets TensorFlow while Keras is half imported.
START = f"""
import runpy, feedline.compat
feedline.compat.install()
import keras
feedline.compat.uninstall()
runpy.run_module({__name__!r}, run_name="__main__")
"""


def test_in_another_process(tmp_path):
    def save():
        rows = iter(unseeded())
        next(rows)
        tf.train.Checkpoint(rows=rows).write(str(tmp_path / "state"))
        (tmp_path / "rest").write_text(plain(list(rows)))

    reported(save)
    command = [sys.executable, "-c", START, str(tmp_path)]
    for start in [sys.executable, isolation.__file__], []:
        result = subprocess.run([*start, *command], cwd=Path(__file__).parents[3], capture_output=True, text=True)
        if result.returncode != isolation._NO_NAMESPACE:
            break
    assert result.returncode == 0, result.stderr


def restores(folder):
    def program():
        rows = iter(unseeded())
        tf.train.Checkpoint(rows=rows).read(str(folder / "state"))
        return plain(list(rows))

    assert reported(program)[0] == (folder / "rest").read_text()


def replicas_get_the_same_rows(strategy, folder):
    (folder / "lines").write_text("".join(f"{number}\n" for number in range(11)))

    def lines():
        return tf.data.TextLineDataset(str(folder / "lines")).map(lambda line: tf.strings.to_number(line, tf.int64))

    def unsharded():
        options = tf.data.Options()
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
        return Dataset.range(10).with_options(options).batch(8)

    def two_passes(dataset):
        return [list(map(strategy.experimental_local_results, dataset)) for _ in range(2)]

    for build in (
        lambda: Dataset.range(10).shuffle(5, seed=1).batch(8),
        lambda: lines().shuffle(5, seed=1).batch(8),
        lambda: Dataset.range(5).map(tf.range).ragged_batch(4),
        unsharded,
    ):
        [line] = same(lambda build=build: two_passes(strategy.experimental_distribute_dataset(build())))
        assert line.endswith("distribute): feedline")
    same(lambda: two_passes(strategy.experimental_distribute_dataset(shifted(lines().batch(8)))), strict=False)

    def second_of_two_workers():
        return two_passes(strategy.experimental_distribute_dataset(Dataset.range(20).batch(4)).auto_shard(2, 1))

    [line] = same(second_of_two_workers, strict=False)
    assert line.endswith("TensorFlow, because TensorFlow shards it over several workers")

    def for_worker(context):
        return Dataset.range(10).shuffle(5, seed=1).batch(context.get_per_replica_batch_size(4))

    same(lambda: two_passes(strategy.distribute_datasets_from_function(for_worker)))

    @tf.function
    def looped(dataset):
        state = tf.constant(0, tf.int64)
        for batches in dataset:
            for batch in strategy.experimental_local_results(batches):
                state = digest(state, batch)
        return state

    same(lambda: looped(strategy.experimental_distribute_dataset(Dataset.range(10).shuffle(5, seed=1).batch(4))))


def fits(strategy):
    def program():
        with strategy.scope():
            model, rows = model_and_rows()
        return model.fit(rows.shuffle(20).batch(8), epochs=3, shuffle=False, verbose=0).history["loss"]

    same(program, close=True)


def the_data_service_falls_back():
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.partition("://")[2]))
    remote = service.distribute("parallel_epochs", dispatcher.target)
    [line] = same(lambda: list(Dataset.range(5).batch(2).apply(remote)), strict=False)
    assert "): TensorFlow, because" in line
    worker.stop()
    dispatcher.stop()


def reading_ahead_at_exit():
    """The process must end well while one of TensorFlow's threads is still calling feedline."""
    rows, [line] = reported(lambda: iter(shifted(Dataset.range(10**9).batch(1)).prefetch(10**7)), strict=False)
    assert "feedline up to batch" in line
    next(rows)
    return rows


if __name__ == "__main__":
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    restores(Path(sys.argv[1]))
    mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    replicas_get_the_same_rows(mirrored, Path(sys.argv[1]))
    fits(mirrored)
    if isolation.inside():
        the_data_service_falls_back()
    unfinished = reading_ahead_at_exit()
