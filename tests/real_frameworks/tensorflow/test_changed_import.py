"""One import for both the data and the model. Each program runs on real TensorFlow and on the layer, and must agree."""

import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import feedline.compat.tensorflow as layer

real = pytest.importorskip("tensorflow")
pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True` was passed", "ignore::DeprecationWarning")

X = np.random.RandomState(0).normal(size=(16, 3)).astype(np.float32)
Y = X @ np.float32([[1], [-2], [3]])


def pairs(tf):
    return tf.data.Dataset.from_tensor_slices((X, Y)).map(lambda x, y: (tf.tanh(x), y)).batch(4)


def fit_with_a_custom_layer_and_loss(tf):
    class Gate(tf.keras.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight(shape=(shape[-1], 2))

        def call(self, x):
            assert isinstance(x, tf.Tensor | tf.SparseTensor) and not isinstance(x, tf.RaggedTensor)
            scaled = tf.constant([1.0, 2.0]) * tf.nn.gelu(tf.matmul(x, self.w))
            return tf.reshape(scaled, [tf.shape(x)[0], 2]) + tf.zeros([2], tf.float32)

    model = tf.keras.Sequential([tf.keras.Input((3,)), Gate(), tf.keras.layers.Dense(1, activation=tf.nn.leaky_relu)])
    model.compile("sgd", lambda y, guess: tf.reduce_mean(tf.square(y - guess)))
    history = model.fit(pairs(tf), validation_data=pairs(tf).take(1), epochs=2, verbose=0).history
    x, _ = next(iter(pairs(tf)))
    return history, model.evaluate(pairs(tf), verbose=0), model.predict(pairs(tf), verbose=0), model(x)


def subclassed_model_with_train_step(tf):
    class Model(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = tf.keras.layers.Dense(1)

        def call(self, x):
            return self.dense(x)

        def train_step(self, data):
            with tf.GradientTape() as tape:
                noisy = data[0] + tf.random.stateless_normal(tf.shape(data[0]), [1, 2])
                loss = tf.reduce_mean(tf.abs(self(noisy) - data[1]))
            gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, self.trainable_variables), 1.0)
            self.optimizer.apply(gradients, self.trainable_variables)
            return {"error": loss}

    model = Model()
    model.compile(tf.optimizers.SGD(0.1))
    return model.fit(pairs(tf).repeat(), steps_per_epoch=3, epochs=2, verbose=0).history


def loops_by_hand(tf):
    class Line(tf.Module):
        def __init__(self):
            self.w = tf.Variable(tf.random.normal([3, 1]))

        @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32)])
        def __call__(self, x):
            return x @ self.w

    line, data = Line(), pairs(tf)

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((line(x) + x @ line.w - y) ** 2)
        line.w.assign_sub(0.1 * tape.gradient(loss, line.w))
        return loss

    @tf.function
    def epoch(dataset):
        total = 0.0
        for number, (x, y) in enumerate(dataset):
            total += step(x, y) * tf.cast(number, tf.float32)
        return total

    @tf.function
    def closed_over():
        total = tf.constant(0.0)
        for x, y in data:
            total += step(x, y)
        return total

    compiled = tf.function(step)
    losses = [step(*batch) for batch in data] + [compiled(*batch) for batch in data]
    assert compiled.experimental_get_tracing_count() == 1
    return losses, epoch(data), epoch(data.skip(1)), closed_over(), closed_over(), line.w


def iterators_in_functions(tf):
    fresh, begun = iter(tf.data.Dataset.range(9)), iter(tf.data.Dataset.range(9).map(lambda n: n * 10))
    seen = [next(begun)]
    both, given = tf.function(lambda: next(fresh) + begun.get_next()), tf.function(lambda it: next(it))
    seen += [both(), both(), next(begun), given(begun), given(fresh)]

    @tf.function
    def rest():
        total = tf.constant(0, tf.int64)
        for n in fresh:
            total += n
        return total

    seen.append(rest())
    for end in (both, iter(tf.data.Dataset.range(0)).get_next):
        try:
            end()
        except (KeyError, tf.errors.OutOfRangeError):
            seen.append(-1)
    return seen


def checkpointed_iterator(tf):
    it = iter(tf.data.Dataset.range(9))
    checkpoint, compiled, seen = tf.train.Checkpoint(it=it), tf.function(lambda: next(it)), []
    with tempfile.TemporaryDirectory() as folder:
        for take in (lambda: next(it), compiled):
            seen.append(take())
            path = checkpoint.save(f"{folder}/state")
            seen += [take(), take()]
            checkpoint.restore(path)
    return seen, list(it)


def iterators_as_attributes_of_a_checkpoint(tf):
    checkpoint = tf.train.Checkpoint(tensors=iter(tf.data.Dataset.range(9)))
    checkpoint.arrays = tf.data.Dataset.range(9).as_numpy_iterator()
    with tempfile.TemporaryDirectory() as folder:
        seen = [next(checkpoint.tensors), next(checkpoint.arrays)]
        path = checkpoint.save(f"{folder}/state")
        seen += [next(checkpoint.tensors), next(checkpoint.arrays)]
        checkpoint.restore(path).assert_consumed()
    return seen, next(checkpoint.tensors), next(checkpoint.arrays)


def a_library_that_wants_a_real_dataset(tf):
    data = pairs(tf)
    assert isinstance(data, real.data.Dataset)
    return list(real.data.Dataset.range(2).flat_map(lambda _: data))


def saved_module_with_a_table(tf):
    module = tf.Module()
    module.table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(["a"], np.int64([0])), 9)
    module.find = tf.function(lambda words: module.table.lookup(words), input_signature=[tf.TensorSpec([2], tf.string)])
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        loaded = tf.saved_model.load(folder)
    words = tf.data.Dataset.from_tensors(["a", "b"])
    return list(words.map(loaded.find)), loaded.find(next(iter(words)))


def gradient_of_a_batch(tf):
    x, y = next(iter(pairs(tf)))
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = tf.reduce_sum(tf.sin(x[:, :1]) * y + x * x)
    labels = tf.constant([0, 1, 2, 1], tf.int64)
    accuracy = tf.keras.metrics.SparseCategoricalAccuracy()
    accuracy.update_state(labels, x)
    entropy = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True)(labels, x)
    return tape.gradient(loss, x), entropy, accuracy.result(), tf.nn.sparse_softmax_cross_entropy_with_logits(labels, x)


def preprocessing_layers_in_map(tf):
    words = tf.data.Dataset.from_tensor_slices(["a b", "b c c", "c"])
    vectors, lookup = tf.keras.layers.TextVectorization(), tf.keras.layers.StringLookup(vocabulary=["c"])
    normal = tf.keras.layers.Normalization()
    vectors.adapt(words.batch(2))
    normal.adapt(pairs(tf).map(lambda x, y: x))
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["c"], [7]), -1)
    ids = words.map(lambda text: (vectors(text), lookup(text), table[text])).padded_batch(2)
    return list(ids), list(pairs(tf).map(lambda x, y: normal(x)).unbatch().skip(3).as_numpy_iterator())


def augmentation_in_map(tf):
    flip = tf.keras.Sequential([tf.keras.layers.Rescaling(0.5), tf.keras.layers.RandomFlip("horizontal", seed=1)])
    images = tf.data.Dataset.from_tensors(X.reshape(1, 4, 4, 3)).repeat(8)
    drawn = list(images.map(lambda x: flip(x, training=True)))
    assert len({each.numpy().tobytes() for each in drawn}) == 2
    return drawn


def variables_in_functions(tf):
    scale = tf.Variable(1, dtype=tf.int64)
    numbers = tf.data.Dataset.range(6)
    datasets = [
        numbers.map(lambda n: n * scale),
        numbers.map(lambda n: (n, scale)),
        numbers.map(lambda n: n + tf.stack([scale, scale])),
        numbers.map(tf.function(lambda n: tf.add(n, scale) if n > 2 else n)),
        numbers.filter(lambda n: n > scale),
        numbers.flat_map(lambda n: tf.data.Dataset.range(n).map(lambda m: m * scale)),
        numbers.window(2).flat_map(lambda window: window.map(lambda m: m * scale)),
        numbers.apply(tf.data.experimental.take_while(lambda n: n < scale)),
        tf.data.Dataset.zip(numbers, numbers.map(lambda n: n - scale)).batch(4),
    ]
    before = [list(each) for each in datasets]
    scale.assign(3)
    return before, [list(each) for each in datasets], numbers.reduce(np.int64(0), lambda total, n: total + n * scale)


def errors_around_a_real_stage(tf):
    one = tf.Variable(1.0)
    numbers = tf.data.Dataset.from_tensor_slices(["1", "x", "0", "4"]).map(tf.strings.to_number)
    return list(numbers.map(lambda n: tf.debugging.check_numerics(one / n, "")).ignore_errors())


def ragged_and_sparse_inputs(tf):
    rows = tf.data.Dataset.range(1, 5).map(tf.range).ragged_batch(2)
    ragged, sparse = next(iter(rows)), tf.sparse.from_dense(X.round())
    weight = tf.Variable(2, dtype=tf.int64)
    total = tf.function(lambda rows: tf.reduce_sum(rows, axis=1))
    return (
        [total(each) for each in rows],
        tf.experimental.numpy.sum(ragged.values),
        real.reduce_sum(ragged, axis=1),
        (ragged * weight).to_tensor(),
        tf.keras.layers.Hashing(5)(ragged).to_tensor(),
        tf.sparse.sparse_dense_matmul(sparse, X.T),
        tf.keras.layers.Dense(2)(sparse),
        tf.RaggedTensor.from_row_lengths(weight * [1, 2, 3], [2, 1]).to_tensor(),
    )


def splitting_and_distributing(tf):
    assert real.data.experimental.cardinality(pairs(tf)) == 4
    left, right = tf.keras.utils.split_dataset(pairs(tf), 0.25, shuffle=True, seed=1)
    strategy = tf.distribute.OneDeviceStrategy("CPU:0")
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    spread = strategy.experimental_distribute_dataset(pairs(tf).with_options(options))
    made = strategy.distribute_datasets_from_function(lambda context: pairs(tf).shard(2, context.input_pipeline_id))
    return list(left), list(right.concatenate(pairs(tf))), list(spread), list(made)


def plain(value):
    return real.nest.map_structure(np.asarray, value)


@pytest.mark.parametrize(
    "program",
    [
        fit_with_a_custom_layer_and_loss,
        subclassed_model_with_train_step,
        loops_by_hand,
        iterators_in_functions,
        checkpointed_iterator,
        iterators_as_attributes_of_a_checkpoint,
        a_library_that_wants_a_real_dataset,
        saved_module_with_a_table,
        gradient_of_a_batch,
        preprocessing_layers_in_map,
        augmentation_in_map,
        variables_in_functions,
        errors_around_a_real_stage,
        ragged_and_sparse_inputs,
        splitting_and_distributing,
    ],
)
def test_a_program_gives_the_originals_results(program):
    results = []
    for tf in (real, layer):
        tf.keras.utils.set_random_seed(3)
        results.append(plain(program(tf)))
    real.nest.assert_same_structure(*results)
    for wanted, got in zip(*map(real.nest.flatten, results)):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture(autouse=True)
def unseeded():
    yield
    real.random.set_seed(None)


def test_a_real_random_operation_in_a_map_draws_for_each_element():
    noise = layer.data.Dataset.range(20).map(lambda n: real.random.uniform(()))
    assert len(set(noise.as_numpy_iterator())) == len(noise) == 20
    assert len({float(row["0"]) for row in noise.to_feedline()}) == 20


def test_a_checkpoint_of_an_unseeded_iterator_fits_the_next_runs(tmp_path):
    def run(keep=lambda n: True):
        numbers = layer.data.Dataset.range(6).shuffle(6)
        rows = numbers.interleave(lambda n: layer.data.Dataset.range(n * 9, n * 9 + 9).shuffle(9), 2)
        return real.train.Checkpoint(it=rows.filter(keep).shuffle(8).skip(1).repeat(2).as_numpy_iterator())

    first, second = run(), run()
    for _ in range(20):
        next(first.it)
    second.read(first.write(f"{tmp_path}/state"))
    assert list(second.it) == list(first.it)

    first, second = (run(lambda n: layer.random.uniform(()) < 0.5) for _ in range(2))
    with pytest.raises(NotImplementedError, match="set_seed"):
        second.read(first.write(f"{tmp_path}/state"))


def test_a_generator_advances_in_a_function():
    ours, theirs = layer.random.Generator.from_seed(1), real.random.Generator.from_seed(1)
    draw = layer.function(lambda: ours.uniform([]))
    assert [float(each()) for each in (draw, draw, lambda: ours.uniform([]))] == [theirs.uniform([]) for _ in range(3)]


def test_a_pipeline_with_no_model_in_it_stays_on_feedline():
    offset = real.constant(1, real.int64)
    dataset = layer.data.Dataset.range(3).map(layer.function(lambda n: layer.cast(n + offset, real.float32)))
    assert "traced" in dataset.explain()
    assert list(dataset.as_numpy_iterator()) == [1, 2, 3]


def test_a_layer_with_no_state_runs_on_feedline():
    half = real.keras.layers.Rescaling(0.5, 1)
    dataset = layer.data.Dataset.range(3).map(lambda n: {"half": half(n), "n": n}).batch(3)
    assert "translated_from_tensorflow, traced" in dataset.explain()
    assert next(dataset.as_numpy_iterator())["half"].tolist() == [1, 1.5, 2]


def test_descriptions_are_understood_both_ways():
    for name in ("float32", "int64", "string", "bool", "uint8"):
        ours, theirs = getattr(layer, name), getattr(real, name)
        assert ours == theirs and theirs == ours and hash(ours) == hash(theirs)
        assert real.as_dtype(ours) is theirs and layer.as_dtype(theirs) is ours
    assert layer.float32 != real.float64 and real.float64 != layer.float32
    assert real.zeros(layer.TensorShape([2]), layer.int32).numpy().tolist() == [0, 0]
    assert real.strings.to_number("1", layer.int32) == real.cast(1.5, layer.int32) == real.constant(1, layer.int32)

    values = layer.train.Feature(int64_list=layer.train.Int64List(value=[4, 5]))
    record = layer.train.Example(features=layer.train.Features(feature={"a": values})).SerializeToString()
    for tf, other in ((layer, real), (real, layer)):
        for feature in (other.io.FixedLenFeature([2], other.int64), other.io.RaggedFeature(other.int64)):
            assert tf.io.parse_single_example(record, {"a": feature})["a"].numpy().tolist() == [4, 5]
        spec = other.TensorSpec(other.TensorShape([None]), other.int32)
        options = other.data.Options()
        options.experimental_distribute.auto_shard_policy = other.data.experimental.AutoShardPolicy.DATA
        dataset = tf.data.Dataset.from_generator(lambda: [[1]], output_signature=spec).with_options(options)
        assert dataset.element_spec == real.TensorSpec([None], real.int32)
        assert dataset.options().experimental_distribute.auto_shard_policy.name == "DATA"


def test_each_sides_seed_seeds_the_other():
    def draws(seed_with):
        seed_with(5)
        return list(layer.data.Dataset.range(30).shuffle(30).as_numpy_iterator()), float(real.random.uniform(()))

    assert draws(real.random.set_seed) == draws(layer.random.set_seed) == draws(real.keras.utils.set_random_seed)


def test_keras_is_real_but_for_its_readers():
    from feedline.compat.tensorflow.keras.layers import Dense
    from feedline.compat.tensorflow.keras.preprocessing.image import load_img

    from feedline.compat.tensorflow.keras import layers

    assert layers.Dense is Dense is real.keras.layers.Dense
    assert load_img is layer.keras.utils.load_img is real.keras.utils.load_img
    assert real.keras.utils.text_dataset_from_directory.__module__.startswith("keras.")
    assert not hasattr(layer, "contrib") and not hasattr(layer.keras, "nothing")


def test_real_submodules_can_be_imported():
    from feedline.compat.tensorflow.compat.v2.data import Dataset
    from feedline.compat.tensorflow.config.experimental import set_memory_growth
    from feedline.compat.tensorflow.python.platform import gfile

    assert set_memory_growth is real.config.experimental.set_memory_growth and gfile.GFile is real.io.gfile.GFile
    assert Dataset is layer.data.Dataset
    with pytest.raises(ModuleNotFoundError):
        import feedline.compat.tensorflow.nothing  # noqa: F401


def test_a_table_and_a_function_can_still_be_pickled():
    table = layer.lookup.StaticHashTable(layer.lookup.KeyValueTensorInitializer(["c"], [7]), -1)
    assert pickle.loads(pickle.dumps(table))["c"] == 7
    assert pickle.loads(pickle.dumps(layer.nn.relu)) is layer.nn.relu


LATE = """
import sys
import numpy as np
from feedline.compat import tensorflow as tf
from feedline.compat.tensorflow import keras

tf.random.set_seed(3)
relu, double = tf.nn.relu, tf.function(lambda x: x * 2)
data = tf.data.Dataset.from_tensor_slices(np.float32([[0], [1], [2], [3]])).map(lambda x: (x, double(x))).batch(4)
assert not hasattr(tf, "contrib") and not hasattr(tf.io, "nothing") and "tensorflow" not in sys.modules

halves = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
assert sys.modules["tensorflow"].compat.v1.get_seed(0)[0] == 3
assert double.get_concrete_function(tf.TensorSpec([]))(tf.constant(2.0)) == 4

strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
with strategy.scope():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, relu, False, "ones")])
    model.compile(keras.optimizers.SGD(0.1), "mse")
model.fit(data, verbose=0)
# One step down the gradient of mean((w * x - 2 * x) ** 2) from w = 1.
np.testing.assert_allclose(model.get_weights()[0], [[1 + 0.1 * 2 * 3.5]], rtol=1e-5)
"""


def test_tensorflow_is_imported_only_when_the_model_needs_it():
    run = subprocess.run([sys.executable, "-c", LATE], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
