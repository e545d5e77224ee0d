"""bfloat16, TensorArray in loops and branches, InputContext, and lists of tensors that are cast."""

import tensorflow as tf

Dataset = tf.data.Dataset


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def halves(count=7):
    return Dataset.range(1, count).map(lambda n: tf.cast(tf.range(n), tf.bfloat16) / 3)


def case_bfloat16_constants_and_casts():
    values = tf.constant([1.5, 300.7, -2.2, 1.01171875], tf.bfloat16)
    casts = [tf.cast(values, dtype) for dtype in (tf.float32, tf.float64, tf.float16, tf.int32, tf.bool)]
    kind = tf.as_dtype("bfloat16")
    traits = kind.is_floating, kind.size, float(kind.max), kind.as_datatype_enum, tf.as_dtype(values.numpy().dtype).name
    made = tf.zeros([2], tf.bfloat16), tf.ones_like(values), tf.convert_to_tensor(values.numpy()), tf.constant(3, kind)
    bits = tf.bitcast(values, tf.uint16), tf.io.decode_raw(values.numpy().tobytes(), kind)
    stored = tf.io.parse_tensor(tf.io.serialize_tensor(values), kind)
    return values, casts, traits, made, bits, stored, tf.saturate_cast(values, tf.uint8), tf.one_hot(1, 3, dtype=kind)


def case_bfloat16_arithmetic():
    x = tf.cast(tf.reshape(tf.range(-3.0, 9.0) * 1.37, [3, 4]), tf.bfloat16)
    items = (x - 0.45) / 0.22, x * x + 1, -x, x // 2, tf.abs(x), tf.round(x), tf.clip_by_value(x, 0, 2), x > 1
    sums = tf.reduce_sum(tf.ones([1000], tf.bfloat16)), tf.reduce_max(x, 0), tf.argmax(x, 1), tf.matmul(x, x, True)
    moved = tf.pad(x, [[1, 0], [0, 0]]), tf.concat([x, x], 0), tf.where(x > 0, x, 0), tf.sort(x, direction="DESCENDING")
    return items, sums, moved, tf.random.stateless_uniform([3], [1, 2], dtype=tf.bfloat16)


def case_bfloat16_in_ragged_rows_and_as_text():
    values = tf.constant([1.5, -2, 3], tf.bfloat16)
    return tf.reduce_max(tf.RaggedTensor.from_row_lengths(values, [2, 1, 0]), 1), tf.strings.format("{}", values)


def refuses_bfloat16_with_float32():
    return tf.constant(1, tf.bfloat16) + tf.constant(1.0)


def case_bfloat16_batches():
    scalars = halves().map(tf.reduce_max)
    lengths = halves().bucket_by_sequence_length(lambda x: tf.shape(x)[0], [3], [2, 2])
    return (
        listed(scalars.batch(4)),
        listed(halves().padded_batch(3)),
        listed(halves().padded_batch(4, [7], tf.constant(-1, tf.bfloat16)).unbatch().filter(lambda x: x[1] > 0)),
        listed(lengths),
        [batch.to_tensor() for batch in halves().ragged_batch(3)],
        listed(Dataset.from_tensor_slices(tf.ones([3, 2], tf.bfloat16)).concatenate(halves(3))),
        scalars.element_spec == tf.TensorSpec([], tf.bfloat16),
    )


def case_bfloat16_through_python_and_caches():
    def rows():
        return ([n / 3, n] for n in range(5))

    made = Dataset.from_generator(rows, output_signature=tf.TensorSpec([2], tf.bfloat16))
    called = made.map(lambda x: tf.py_function(lambda y: y * 2, [x], tf.bfloat16)).batch(2)
    in_file, in_memory = halves().map(lambda x: (x, x[-1])).cache("halves"), made.cache()
    halves().save("saved")
    return listed(called), [listed(each) for each in (in_file, in_memory) * 2], listed(Dataset.load("saved"))


def running_sums(values):
    source = tf.TensorArray(values.dtype, tf.shape(values)[0]).unstack(values)

    def step(place, total, sums):
        total += source.read(place)
        return place + 1, total, sums.write(place, [total, -total])

    start = 0, tf.zeros([], values.dtype), tf.TensorArray(values.dtype, source.size())
    return tf.while_loop(lambda place, *_: place < source.size(), step, start)[2].stack()


def case_a_tensor_array_through_while_loop():
    sums = Dataset.range(1, 6).map(tf.range).map(running_sums)
    return (
        listed(sums),
        sums.element_spec.shape.as_list(),
        running_sums(tf.range(4)),
        tf.function(running_sums)(tf.range(3)),
    )


def case_a_tensor_array_grows_in_one_branch():
    def evens(count):
        def step(n, found):
            return n + 1, tf.cond(n % 2 == 0, lambda: found.write(found.size(), tf.fill([2], n)), lambda: found)

        empty = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[2])
        found = tf.while_loop(lambda n, _: n < count, step, (tf.constant(0, tf.int64), empty))[1]
        if count > 3:
            found = found.write(0, [count, count])
        return found.stack(), found.concat(), found.size()

    found = Dataset.range(6).map(evens)
    return listed(found), found.element_spec[0].shape.as_list()


def case_a_tensor_array_of_uneven_items():
    def pieces(count):
        array = tf.TensorArray(tf.int64, 2, infer_shape=False, clear_after_read=False)
        array = array.split(tf.range(count + 2), [count, 2])
        return array.read(1), array.write(0, [7]).concat()

    return listed(Dataset.range(3).map(pieces))


def case_scatter_and_gather():
    def moved(n):
        array = tf.TensorArray(tf.int64, 4, clear_after_read=False).scatter([2, 0], [[n, 1], [n + 5, 2]])
        return array.gather([2, 2, 0]), array.read(3), array.stack()

    texts = tf.TensorArray(tf.string, 0, dynamic_size=True).unstack(["a", "b"]).write(2, "c").stack()
    found = Dataset.range(2).map(moved)
    return listed(found), [spec.shape.as_list() for spec in found.element_spec], moved(tf.constant(1, tf.int64)), texts


def case_only_an_eager_tensor_array_changes_in_place():
    def unused(n):
        array = tf.TensorArray(tf.int64, 1, element_shape=[])
        array.write(0, n + 4)
        return array.stack()

    return unused(tf.constant(0, tf.int64)), listed(Dataset.range(1).map(unused))


def refuses_a_write_past_the_end():
    return tf.TensorArray(tf.int32, 1).write(2, 0).stack()


def refuses_a_write_past_the_end_in_a_map():
    return listed(Dataset.range(3).map(lambda n: tf.TensorArray(tf.int64, 2).write(tf.cast(n, tf.int32), n).stack()))


def case_input_context():
    context = tf.distribute.InputContext(num_input_pipelines=2, input_pipeline_id=1, num_replicas_in_sync=4)
    shard = Dataset.range(9).shard(context.num_input_pipelines, context.input_pipeline_id)
    return listed(
        shard.batch(context.get_per_replica_batch_size(12))
    ), tf.distribute.InputContext().num_replicas_in_sync


def refuses_a_batch_that_replicas_cannot_share():
    return tf.distribute.InputContext(num_replicas_in_sync=4).get_per_replica_batch_size(6)


def case_lists_of_int32_tensors_describe_a_sparse_tensor():
    def marked(n):
        n = tf.cast(n, tf.int32)
        return tf.sparse.to_dense(tf.SparseTensor([[n]], [1.0], (n + 2,))), tf.convert_to_tensor([n, 2], tf.float32)

    return listed(Dataset.range(2).map(marked)), marked(1)


def refuses_a_whole_int32_tensor_as_a_dense_shape():
    return tf.SparseTensor([[0]], [1], tf.constant([3]))
