"""Less common features and failures of the parsing functions, and the decoders of bytes and text."""

import gzip
import zlib

import numpy as np
import tensorflow as tf

io = tf.io
Fixed, Steps, Var, Ragged = io.FixedLenFeature, io.FixedLenSequenceFeature, io.VarLenFeature, io.RaggedFeature
NO_INTS, NO_KIND = tf.train.Feature(int64_list={}), tf.train.Feature()


def feature(values):
    if isinstance(values, tf.train.Feature):
        return values
    kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def record(**columns):
    return tf.train.Example(features={"feature": {k: feature(v) for k, v in columns.items()}}).SerializeToString()


def sequence(**lists):
    steps = {key: {"feature": list(map(feature, rows))} for key, rows in lists.items()}
    context = {"feature": {"id": feature([len(lists)])}}
    return tf.train.SequenceExample(context=context, feature_lists={"feature_list": steps}).SerializeToString()


def plain(value):
    if isinstance(value, dict):
        return [(key, plain(each)) for key, each in sorted(value.items())]
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, tf.SparseTensor):
        return "sparse", value.indices, value.values, value.dense_shape
    if isinstance(value, tf.RaggedTensor):
        return "ragged", value.to_list(), value.ragged_rank, str(value.shape), value.row_splits.dtype.name
    return value


def outcome(function, *arguments, **options):
    try:
        return plain(function(*arguments, **options))
    except Exception as error:
        return type(error).__name__


def alone_and_batched(records, spec, parse=io.parse_example):
    return [outcome(parse, each, spec) for each in (*records, records)]


def lists_of(serialized, spec):
    return io.parse_sequence_example(serialized, None, spec)


def case_every_kind_of_partition():
    records = [
        record(v=[1, 2, 3], splits=[0, 2, 2, 3], sizes=[2, 0, 1], starts=[0, 2, 2], limits=[2, 2, 3], ids=[0, 0, 2]),
        record(v=[4], splits=[0, 1], sizes=[1], starts=[0], limits=[1], ids=[0]),
    ]
    partitions = [Ragged.RowSplits("splits"), Ragged.RowLengths("sizes"), Ragged.RowStarts("starts")]
    partitions += [Ragged.RowLimits("limits"), Ragged.ValueRowIds("ids")]
    return [alone_and_batched(records, {"r": Ragged(tf.int64, "v", [each])}) for each in partitions]


def case_nested_and_uniform_partitions():
    records = [record(v=[1, 2, 3, 4], a=[1, 3], b=[2], c=[0, 2]), record(v=[5, 6], a=[2, 0], b=[1, 1], c=[1])]
    pair, lengths = Ragged.UniformRowLength(2), Ragged.RowLengths
    choices = [[pair], [lengths("b"), lengths("a")], [pair, lengths("a")], [lengths("c"), pair]]
    return [alone_and_batched(records, {"v": Ragged(tf.int64, None, each, tf.int64)}) for each in choices]


def case_sparse_feature():
    records = [record(i=[3, 1], j=[0, 2], v=[0.5, 1.5]), record(), record(i=[0], j=[1], v=[2.5])]
    spec = {
        "line": io.SparseFeature("i", "v", tf.float32, 5),
        "grid": io.SparseFeature(["i", "j"], "v", tf.float32, [5, 3], already_sorted=True),
    }
    return alone_and_batched(records, spec)


def case_order_of_the_results():
    spec = {"z": Fixed([], tf.int64, 0), "r": Ragged(tf.int64), "v": Var(tf.int64), "a": Steps([], tf.int64, True)}
    return list(io.parse_single_example(record(), spec))


def case_an_empty_batch():
    spec = {"f": Fixed([2], tf.int64), "v": Var(tf.string), "s": Steps([], tf.float32, True), "r": Ragged(tf.int64)}
    return outcome(io.parse_example, tf.constant([], tf.string), spec)


def case_empty_lists_and_features_of_no_kind():
    specs = [Fixed([0], tf.int64), Fixed([], tf.int64), Var(tf.int64), Var(tf.string), Steps([], tf.int64, True)]
    records = [record(k=NO_INTS), record(k=NO_KIND), record()]
    return [alone_and_batched(records, {"k": each}) for each in specs]


def case_feature_lists_of_every_description():
    records = [sequence(k=[[1, 2], [3, 4]], n=[[1, 1], [2]]), sequence(), sequence(k=[[5, 6]], n=[[0, 2]])]
    specs = [Var(tf.int64), Ragged(tf.int64), Steps([2], tf.int64, True), Steps([2], tf.int64), Steps([], tf.int64)]
    specs += [Ragged(tf.int64, partitions=[each]) for each in (Ragged.RowLengths("n"), Ragged.UniformRowLength(2))]
    return [alone_and_batched(records, {"k": each}, lists_of) for each in specs]


def case_empty_steps():
    records = [sequence(k=[[1], NO_INTS]), sequence(k=[NO_KIND, [2]]), sequence(k=[])]
    return [alone_and_batched(records, {"k": each}, lists_of) for each in (Var(tf.int64), Steps([], tf.int64))]


def case_padding_of_feature_lists():
    records = [sequence(k=[[b"a"], [b"b"]]), sequence(k=[[b"c"]])]
    return [outcome(lists_of, records, {"k": Steps([], tf.string, True, each)}) for each in (None, "pad")]


def case_descriptions_that_are_refused():
    specs = [Fixed([], tf.int32), Fixed([None], tf.int64), Fixed(None, tf.int64), Fixed([2], tf.int64, 1)]
    specs += [Fixed([], tf.int64, 0.5), Steps([], tf.int64), Steps([2], tf.int64, True), Var(tf.float64), tf.int64]
    specs += [Fixed([], tf.int64, [1, 2]), Steps([], tf.int64, True, [1, 2]), Var(None), Fixed([], tf.string, 1)]
    return [outcome(io.parse_single_example, record(k=[1]), {"k": each}) for each in specs]


def case_descriptions_that_are_refused_while_tracing():
    records = tf.data.Dataset.from_tensors(record(k=[1]))
    specs = [Fixed([], tf.int32), Fixed([2], tf.int64, 1), Var(tf.float64)]
    return [outcome(records.map, lambda wire, each=each: io.parse_single_example(wire, {"k": each})) for each in specs]


def case_inputs_that_are_refused():
    spec, wire = {"k": Fixed([], tf.int64)}, record(k=[1])
    calls = [(io.parse_single_example, [wire], spec), (io.parse_example, [[wire]], spec), (io.parse_example, wire, {})]
    calls += [(io.parse_sequence_example, wire), (io.parse_sequence_example, wire, {"k": Steps([], tf.int64, True)})]
    return [outcome(*call) for call in calls]


def case_defaults_of_other_types():
    defaults = [np.float64(1.5), np.zeros(1, np.int32), tf.constant(2.0), True]
    return [outcome(io.parse_single_example, record(), {"k": Fixed([], tf.float32, each)}) for each in defaults]


def case_static_shapes():
    spec = {"f": Fixed([2], tf.int64), "v": Var(tf.string), "s": Steps([3], tf.float32, True), "r": Ragged(tf.int64)}
    spec["p"] = io.SparseFeature("i", "w", tf.float32, 5)
    records = tf.data.Dataset.from_tensors(b"")
    forms = records, records.batch(2), records.batch(2, drop_remainder=True)
    found = [each.map(lambda wire: io.parse_example(wire, spec)).element_spec for each in forms]
    return [{key: (type(leaf).__name__, str(leaf.shape)) for key, leaf in specs.items()} for specs in found]


def case_decode_raw():
    calls = [(b"\1\0\2\0", tf.int16), (b"\1\0\2\0", tf.uint16, False), ([b"ab", b"cd"], tf.uint8), (b"", tf.float32)]
    calls += [(b"abc", tf.int16), ([b"ab", b"c"], tf.uint8), ([b"", b"c"], tf.uint8), (b"\0\1", tf.bool)]
    calls += [([b"abcde", b"c"], tf.int16, True, 4), ([b"abcde", b"c"], tf.int16, False, 4), (b"a", tf.int16, True, 3)]
    calls += [(tf.constant([], tf.string), tf.uint8), ([[b"\0\x3c"]], tf.float16), (b"a", tf.uint8, True, 0)]
    return [outcome(io.decode_raw, *call) for call in calls]


def case_csv_numbers():
    cells = ["+1", " 2 ", "-0", "1e3", "1.", ".5", "inf", "-Infinity", "NaN", "1e50", "1e-60", "1_0", " ", "007"]
    cells += ["2147483648", "9223372036854775808", "1f", "+-1", "16777217.0000001", "\t3", "- 1"]
    kinds = tf.int32, tf.int64, tf.float32, tf.float64
    return {cell: [outcome(io.decode_csv, cell, [tf.constant([], kind)]) for kind in kinds] for cell in cells}


def case_csv_lines():
    lines = ["a,b\n", "a,b\r", "a,\n", "\na,b", '"a\nb",""', 'a"b,c', '"a"b,c', '"a,c', 'a,"b', 'a,"', '"a",', "", ","]
    lines += ['a,"b"\n', 'a,"b""', "a,b,c", ' "a",b', b"\xff,\0", 'a,"NA"', "a,\r\n"]
    options = [{}, {"use_quote_delim": False}, {"select_cols": [0, 1], "na_value": "NA"}]
    return {repr(line): [outcome(io.decode_csv, line, ["x", "y"], **each) for each in options] for line in lines}


def case_csv_arguments():
    calls = [("", ["x"]), ("1", [tf.int64]), ("1,", [[], []]), ("1", [[1, 2]]), ("1", [True]), ("1", [[[1]]])]
    calls += [("1", [0], ",,"), ([["1", "2"]], [np.int64(0)]), (tf.constant([], tf.string), [0.0, ""])]
    calls += [("1,2,3", [0, 0], ",", True, "", each) for each in ([2, 0], [-1, 0], [0], [0, 3], [1, 2])]
    return [outcome(io.decode_csv, *call) for call in calls]


def case_base64():
    encoded = [io.encode_base64([b"", b"\xfb\xff", b"abcd"], pad=pad) for pad in (False, True)]
    texts = ["-_8", "-_8=", "+/8=", "YQ", "YQ==", "YQ=", "Y", "YR", "Y Q", "", "YWJj\n", "===="]
    return encoded, [outcome(io.decode_base64, text) for text in texts]


def case_serialized_tensors():
    values = [np.ones(2, kind) for kind in ("int8", "uint16", "uint32", "uint64", "complex64", "complex128", "int32")]
    wires = [io.serialize_tensor(value) for value in (*values, b"x")]
    back = [io.parse_tensor(wire, tf.constant(value).dtype) for wire, value in zip(wires, (*values, b"x"))]
    return wires, [repr(each.numpy()) for each in back]


def case_tensors_that_list_their_values():
    three = "120412020803"
    wires = [(f"0803{three}3a020507", tf.int32), (f"0801{three}", tf.float32), (f"0813{three}6a028078", tf.float16)]
    wires += [(f"0807{three}420161", tf.string), (f"0803{three}220100", tf.int32), ("ff", tf.int32), ("", tf.int32)]
    return [outcome(io.parse_tensor, bytes.fromhex(wire), kind) for wire, kind in wires]


def case_compressed_strings():
    calls = [(gzip.compress(b"ab"), "GZIP"), ([zlib.compress(b"c")], "ZLIB"), (b"d", ""), (b"f", "x")]
    return [outcome(io.decode_compressed, *call) for call in calls]
