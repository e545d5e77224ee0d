"""The less common methods of Dataset, and the edges of the common ones."""

import collections
import itertools

import numpy as np
import tensorflow as tf

Dataset = tf.data.Dataset
experimental = tf.data.experimental
Pair = collections.namedtuple("Pair", "left right")


def lists(dataset):
    return [element.numpy().tolist() for element in dataset]


def runs(*lengths):
    return Dataset.from_tensor_slices(list(lengths)).map(lambda n: tf.range(1, n + 1))


def failure(action):
    try:
        action()
    except Exception as error:
        return type(error).__name__
    return None


def case_bad_arguments_are_refused_when_the_dataset_is_made():
    six, uneven = Dataset.range(6), runs(1, 2)
    actions = [
        lambda: six.batch(0),
        lambda: six.shuffle(0),
        lambda: six.shuffle(-1),
        lambda: six.shard(2, 2),
        lambda: six.window(0),
        lambda: six.prefetch(-3),
        lambda: Dataset.range(0, 5, 0),
        lambda: six.interleave(Dataset.range, 0),
        lambda: six.map(lambda n: tf.cast(n, tf.float32)).unique(),
        lambda: six.unbatch(),
        lambda: six.filter(lambda n: n),
        lambda: uneven.padded_batch(2, [2, 2]),
        lambda: uneven.padded_batch(2, padding_values=1.5),
        lambda: six.window(2).as_numpy_iterator(),
        lambda: six.get_single_element(),
        lambda: six.reduce(0, lambda state, n: n),
        lambda: six.apply(lambda dataset: 1),
        lambda: Dataset.zip([six, six]),
        lambda: Dataset.list_files("nothing*"),
        lambda: experimental.at(six, 9),
        lambda: list(six.apply(experimental.assert_cardinality(3))),
        lambda: list(six.apply(experimental.assert_cardinality(7))),
        lambda: list(Dataset.choose_from_datasets([six, six], Dataset.range(3))),
        lambda: list(Dataset.from_generator(lambda: (1 / n for n in [0]), tf.float32)),
        lambda: list(Dataset.from_generator(lambda: [1.5], tf.int32)),
        lambda: list(Dataset.from_generator(lambda: [[1, 2]], (tf.int32, tf.int32))),
        lambda: setattr(tf.data.Options(), "determinate", True),
        lambda: setattr(tf.data.Options(), "deterministic", "yes"),
    ]
    return list(map(failure, actions))


def case_cardinalities():
    six, endless = Dataset.range(6), Dataset.range(6).repeat()
    unknown = six.filter(lambda n: n > 1)

    def stages(dataset):
        return [
            dataset.take(2),
            dataset.take(-1),
            dataset.skip(2),
            dataset.repeat(),
            dataset.repeat(0),
            dataset.repeat(2),
            dataset.shard(4, 3),
            dataset.batch(4).unbatch(),
            dataset.batch(4, True).unbatch(),
            dataset.window(3, 2, 2),
            dataset.window(2, 2, 2, True),
            dataset.enumerate(),
            dataset.concatenate(six),
            Dataset.zip(dataset, six),
            dataset.scan(0, lambda state, n: (state, n)),
            dataset.apply(experimental.assert_cardinality(4)),
            Dataset.sample_from_datasets([dataset, dataset]),
        ]

    return [[int(stage.cardinality()) for stage in stages(dataset)] for dataset in (six, endless, unknown)]


def case_interleave_keeps_its_order_over_long_and_empty_inputs():
    lengths = Dataset.from_tensor_slices(np.array([700, 0, 3, 2100, 1, 0, 0, 650, 64, 5000, 2]))
    sums = []
    for cycle, block in itertools.product([1, 2, 3, 20], [1, 2, 64]):
        mixed = lengths.interleave(lambda n: Dataset.range(n * 10, n * 11), cycle, block)
        values = np.concatenate(list(mixed.batch(1000).as_numpy_iterator()))
        sums.append(int(values @ np.arange(len(values))))
    return sums


def case_interleave_goes_on_after_errors():
    words = Dataset.from_tensor_slices([["1", "x", "3"], ["4", "5", "y"], ["7", "8", "9"]])
    numbers = words.interleave(lambda row: Dataset.from_tensor_slices(row).map(tf.strings.to_number), 2)
    return lists(numbers.ignore_errors())


def case_inner_functions_use_outer_values():
    nested = Dataset.range(1, 4).flat_map(
        lambda n: Dataset.range(n).flat_map(lambda m: Dataset.range(2).map(lambda k: 100 * n + 10 * m + k))
    )

    def halvings(n):
        def count(m):
            while m > 1:
                m //= 2
            return m + n

        return Dataset.range(n).map(count)

    branching = Dataset.range(4).flat_map(lambda n: Dataset.range(n) if n > 1 else Dataset.range(9, 10))
    return lists(nested), lists(Dataset.range(1, 4).flat_map(halvings)), lists(branching)


def case_inner_shuffles_differ():
    orders = lists(Dataset.range(2).flat_map(lambda _: Dataset.range(30).shuffle(30).batch(30)))
    return orders[0] != orders[1]


def case_windows():
    seven = Dataset.range(7)
    shapes = [(3, 5, 1, False), (2, 1, 3, False), (3, 2, 2, True), (9, 4, 1, False)]
    named = Dataset.from_tensor_slices({"a": [1, 2, 3], "b": ["x", "y", "z"]}).window(2)
    return (
        [[lists(window) for window in seven.window(*shape)] for shape in shapes],
        list(named.flat_map(lambda window: Dataset.zip(window).batch(2))),
        lists(seven.window(3).map(lambda window: window.reduce(np.int64(0), lambda total, n: total + n))),
        lists(seven.window(3).map(lambda window: window.cardinality())),
        lists(seven.window(3).map(lambda window: window.batch(3).get_single_element())),
        repr(seven.window(2).element_spec),
    )


def case_datasets_as_elements():
    both = Dataset.from_tensor_slices([Dataset.range(2), Dataset.range(5, 8)])
    return lists(both.interleave(lambda each: each, 2)), [
        lists(each) for each in Dataset.from_tensors(Dataset.range(2))
    ]


def case_groups():
    ten = Dataset.range(10)
    reducer = experimental.Reducer(lambda key: np.int64(0), lambda total, n: total + n, lambda total: total * 2)
    return (
        lists(ten.group_by_window(lambda n: 2 - n % 3, lambda key, group: group.batch(9), 3)),
        lists(
            ten.group_by_window(lambda n: n % 2, lambda key, group: group.batch(9), window_size_func=lambda k: k + 2)
        ),
        lists(ten.apply(experimental.group_by_reducer(lambda n: n % 3, reducer))),
    )


def case_buckets():
    rows = runs(1, 4, 2, 3, 6, 1, 5).map(lambda run: (run, {"n": tf.size(run)}))
    return (
        list(rows.bucket_by_sequence_length(lambda _, more: more["n"], [3], [2, 3], padding_values=-1)),
        list(
            rows.bucket_by_sequence_length(
                lambda _, more: more["n"], [3], [2, 3], ([7], {"n": []}), None, False, False, True
            )
        ),
        lists(runs(1, 2, 1, 2).bucket_by_sequence_length(tf.size, [2], [2, 2], no_padding=True)),
    )


def case_rebatch():
    fours, twos = Dataset.range(6).batch(4), Dataset.range(6).batch(2, True)
    stages = [
        fours.rebatch([1, 2]),
        fours.rebatch([1, 3], True),
        twos.rebatch(3),
        twos.rebatch(1),
        twos.rebatch(4, True),
    ]
    return [(lists(stage), stage.element_spec.shape.as_list()) for stage in stages]


def case_ragged_and_sparse_batches():
    grids = runs(1, 2, 0).map(lambda run: tf.stack([run, run]))
    ragged = [runs(1, 3, 0).ragged_batch(2), grids.ragged_batch(2), grids.map(tf.transpose).ragged_batch(2, True)]
    sparse = runs(1, 3, 0).sparse_batch(2, [4])
    sliced = Dataset.from_tensor_slices((tf.ragged.constant([[1, 2], [], [3]]), [7, 8, 9]))
    return (
        [([batch.to_list() for batch in stage], repr(stage.element_spec)) for stage in ragged],
        [tf.sparse.to_dense(batch) for batch in sparse],
        [tf.sparse.to_dense(row) for row in sparse.unbatch()],
        lists(ragged[0].unbatch()),
        [(rows.to_list(), labels) for rows, labels in sliced.batch(2)],
    )


def case_states_may_grow_and_loop():
    def collatz(state, n):
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            state += 1
        return state, state

    grown = Dataset.range(4).reduce(tf.zeros([0], tf.int64), lambda state, n: tf.concat([state, [n]], 0))
    fibonacci = Dataset.counter().scan([0, 1], lambda state, _: ([state[1], state[0] + state[1]], state[1]))
    named = Dataset.range(3).reduce({"n": 0}, lambda state, _: {"n": state["n"] + 1})
    return grown, lists(fibonacci.take(6)), named, lists(Dataset.range(1, 6).scan(0, collatz))


def case_a_loop_that_runs_no_times_keeps_its_type():
    def total(n):
        result = tf.constant(0, tf.int64)
        for step in tf.range(n):
            result += step
        return result, tf.zeros([2])

    dataset = Dataset.range(4).map(total)
    return list(dataset.batch(4)), repr(dataset.element_spec)


def case_choosing_and_sampling():
    short, long = Dataset.range(2), Dataset.range(10, 15)
    turns = Dataset.range(2).repeat()
    weights = Dataset.from_tensor_slices([[1.0, 0.0], [0.0, 1.0], [0.0, 1.0], [1.0, 0.0]])
    stopped = lists(Dataset.sample_from_datasets([short, long.repeat()], stop_on_empty_dataset=True))
    return (
        lists(Dataset.choose_from_datasets([short, long], turns)),
        lists(Dataset.choose_from_datasets([short, long], turns, stop_on_empty_dataset=False)),
        lists(Dataset.sample_from_datasets([short, long], weights)),
        lists(Dataset.sample_from_datasets([short, long], [0.0, 1.0])),
        [n for n in stopped if n < 10],
    )


def case_which_passes_are_alike():
    halves = [Dataset.range(50), Dataset.range(50, 100)]
    noisy = Dataset.range(20).map(lambda _: tf.random.uniform([]))
    datasets = [
        Dataset.random(),
        Dataset.random(1),
        Dataset.random(1, rerandomize_each_iteration=True),
        Dataset.sample_from_datasets(halves),
        Dataset.sample_from_datasets(halves, seed=1),
        noisy.shuffle(20, reshuffle_each_iteration=False),
        Dataset.range(30).shuffle(30).shuffle(30, reshuffle_each_iteration=False),
    ]
    return [lists(dataset.take(30)) == lists(dataset.take(30)) for dataset in datasets]


def case_rejection_resample_evens_the_classes():
    skewed = Dataset.range(1000).map(lambda n: tf.cast(n % 5 == 0, tf.int32))
    shares = []
    for initial in ([0.8, 0.2], None):
        classes = [int(kind) for kind, _ in skewed.rejection_resample(lambda n: n, [0.5, 0.5], initial, seed=1)]
        shares.append(bool(0.35 < np.mean(classes) < 0.65))
    return shares


def case_small_methods():
    optional = iter(Dataset.range(1))
    first, second = optional.get_next_as_optional(), optional.get_next_as_optional()
    return (
        list(Dataset.from_tensor_slices(["b", "a", "b", ""]).unique()),
        list(Dataset.counter(2, -3, tf.int32).take(3)),
        (first.has_value(), first.get_value(), second.has_value()),
        list(Dataset.range(3).map(lambda n: (n, None)).batch(2).as_numpy_iterator()),
        list(experimental.from_list([(1, "a"), (2, "b")])),
        experimental.at(Dataset.range(5).map(lambda n: n * 2), 3),
        list(Dataset.from_tensor_slices({"a": [1, 2]}).apply(experimental.pad_to_cardinality(3))),
        Dataset.range(2).concatenate(Dataset.range(2).batch(2)).element_spec.shape.rank,
        lists(Dataset.range(2).concatenate(Dataset.range(2).batch(2))),
        lists(Dataset.range(3).repeat().cache().take(4)),
    )


def case_older_function_forms():
    five = Dataset.range(5)
    return (
        lists(five.apply(experimental.map_and_batch(lambda n: n + 1, 2, drop_remainder=True))),
        sorted(lists(five.apply(experimental.shuffle_and_repeat(3, 2)))),
        lists(five.apply(experimental.parallel_interleave(lambda n: Dataset.from_tensors(n).repeat(2), 2))),
        [batch.to_list() for batch in runs(1, 2).apply(experimental.dense_to_ragged_batch(2))],
        list(five.take(2).apply(experimental.enumerate_dataset(3))),
    )


def case_options_are_merged_along_the_pipeline():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic = False
    first.threading.private_threadpool_size = 3
    second.threading.private_threadpool_size = 5
    second.experimental_distribute.auto_shard_policy = experimental.AutoShardPolicy.DATA
    found = Dataset.range(3).with_options(first).batch(2).with_options(second).options()
    policy = found.experimental_distribute.auto_shard_policy
    return found.deterministic, found.threading.private_threadpool_size, policy.name, found.autotune.enabled


def case_saved_and_snapshot_elements_come_back():
    dataset = Dataset.zip(
        {"run": runs(2, 0, 1), "pair": Pair(Dataset.range(3), runs(1, 1, 2).map(tf.strings.as_string))}
    )
    dataset.save("saved")
    loaded, kept = Dataset.load("saved"), Dataset.range(3).snapshot("snapshots")
    return list(loaded), len(loaded), repr(loaded.element_spec["run"]), lists(kept), lists(kept)


def case_batched_features_from_record_files():
    with tf.io.TFRecordWriter("n.tfrecord") as writer:
        for n in range(3):
            feature = tf.train.Feature(int64_list=tf.train.Int64List(value=[n]))
            writer.write(tf.train.Example(features={"feature": {"x": feature, "y": feature}}).SerializeToString())
    features = dict.fromkeys("xy", tf.io.FixedLenFeature([], tf.int64))
    return list(experimental.make_batched_features_dataset("n.*", 2, features, None, "y", None, 1, shuffle=False))
