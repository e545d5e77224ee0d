"""TensorFlow 1.x: `import feedline.compat.tensorflow.compat.v1 as tf`. A name that did not change is the 2.x one."""

import contextlib as _contextlib
import logging as _logging
import typing as _typing

from feedline.compat.tensorflow._ops import record_files as _record_files
from feedline.compat.tensorflow._ops import strings as _strings
from feedline.compat.tensorflow._v1 import datasets as _datasets
from feedline.compat.tensorflow._v1 import flags as _flags
from feedline.compat.tensorflow._v1 import functions as _functions
from feedline.compat.tensorflow._v1 import iterators as _iterators
from feedline.compat.tensorflow._v1 import sessions as _sessions
from feedline.compat.tensorflow._v1.names import found as _found
from feedline.compat.tensorflow._v1.names import namespace as _namespace
from feedline.compat.tensorflow._v1.names import respelled as _respelled
from feedline.compat.tensorflow._v1.names import share_functions as _share_functions

_tf = _functions.tf


def _taken(module: _typing.Any, names: str) -> dict[str, _typing.Any]:
    return {name: getattr(module, name) for name in names.split()}


# Graphs and sessions

globals().update(_taken(_sessions, "ConfigProto Graph InteractiveSession Session SparseTensorValue"))
globals().update(_taken(_sessions, "disable_eager_execution enable_eager_execution control_dependencies group no_op"))
globals().update(_taken(_sessions, "get_default_graph get_default_session reset_default_graph"))
globals().update(_taken(_sessions, "placeholder placeholder_with_default"))
disable_v2_behavior, enable_v2_behavior = _sessions.disable_eager_execution, _sessions.enable_eager_execution
global_variables_initializer = local_variables_initializer = tables_initializer = _sessions.no_op
initialize_all_variables = initialize_local_variables = initialize_all_tables = _sessions.no_op
GPUOptions = _sessions.ConfigProto
VERSION = __version__ = _tf.__version__
OpError = _tf.errors.OpError


def name_scope(name: str | None, *details: _typing.Any, **options: _typing.Any) -> _typing.Any:
    return _contextlib.nullcontext(name)


def variable_scope(name_or_scope: _typing.Any, *details: _typing.Any, **options: _typing.Any) -> _typing.Any:
    return name_scope(name_or_scope)


def device(device_name_or_function: _typing.Any) -> _typing.Any:
    return name_scope(device_name_or_function)


# Functions whose arguments or meaning changed

_AXES = {"reduction_indices": "axis", "keep_dims": "keepdims"}
_reductions = {
    name: _respelled(_tf.math, name, "input_tensor axis keepdims name reduction_indices keep_dims", **_AXES)
    for name in (f"reduce_{kind}" for kind in ("all", "any", "logsumexp", "max", "mean", "min", "prod", "sum"))
} | {
    name: _respelled(_tf.math, name, "input axis name dimension output_type", dimension="axis")
    for name in ("argmax", "argmin")
}
globals().update(_reductions, arg_max=_reductions["argmax"], arg_min=_reductions["argmin"])
boolean_mask = _respelled(_tf, "boolean_mask", "tensor mask name axis")
cond = _respelled(_tf, "cond", "pred true_fn false_fn strict name", strict=None, fn1="true_fn", fn2="false_fn")
convert_to_tensor = _respelled(_tf, "convert_to_tensor", "value dtype name dtype_hint", preferred_dtype="dtype_hint")
expand_dims = _respelled(_tf, "expand_dims", "input axis name dim", dim="axis")
gather = _respelled(_tf, "gather", "params indices validate_indices name axis batch_dims")
multinomial = _respelled(_tf.random, "categorical", "logits num_samples seed name output_dtype", output_dtype="dtype")
ones_like = _respelled(_tf, "ones_like", "tensor dtype name optimize", tensor="input", optimize=None)
zeros_like = _respelled(_tf, "zeros_like", "tensor dtype name optimize", tensor="input", optimize=None)
pad = _respelled(_tf, "pad", "tensor paddings mode name constant_values")
shape = _respelled(_tf, "shape", "input name out_type")
size = _respelled(_tf, "size", "input name out_type")
squeeze = _respelled(_tf, "squeeze", "input axis name squeeze_dims", squeeze_dims="axis")
transpose = _respelled(_tf, "transpose", "a perm name conjugate")
globals().update(_taken(_functions, "div py_func sparse_to_dense where"))
string_split = _strings.string_split
to_int32, to_int64, to_float, to_double = map(_functions.cast_to, ("int32", "int64", "float32", "float64"))

# Namespaces

_files = _taken(_record_files, "TFRecordCompressionType TFRecordOptions TFRecordWriter tf_record_iterator")
python_io = _namespace("python_io", **_files)
io = _namespace(
    "io",
    _tf.io,
    **_files,
    decode_csv=_respelled(_tf.io, "decode_csv", "records record_defaults field_delim use_quote_delim name na_value"),
    decode_raw=_respelled(_tf.io, "decode_raw", "input_bytes out_type little_endian name", bytes="input_bytes"),
    parse_example=_respelled(_tf.io, "parse_example", "serialized features name example_names"),
    parse_single_example=_respelled(_tf.io, "parse_single_example", "serialized features name example_names"),
)
math = _namespace("math", _tf.math, **_reductions)
random = _namespace("random", _tf.random, set_random_seed=_tf.random.set_seed)
strings = _namespace(
    "strings",
    _tf.strings,
    split=_functions.split,
    length=_respelled(_tf.strings, "length", "input name unit"),
    reduce_join=_respelled(_tf.strings, "reduce_join", "inputs axis keep_dims separator name", **_AXES),
    substr=_respelled(_tf.strings, "substr", "input pos len name unit"),
    to_number=_respelled(_tf.strings, "to_number", "input out_type name", string_tensor="input"),
)
image = _namespace(
    "image",
    _tf.image,
    ResizeMethod=_namespace("image.ResizeMethod", BILINEAR=0, NEAREST_NEIGHBOR=1, BICUBIC=2, AREA=3),
    resize=_functions.resize_images,
    resize_images=_functions.resize_images,
    resize_area=_functions.resize_by("area"),
    resize_bicubic=_functions.resize_by("bicubic"),
    resize_bilinear=_functions.resize_by("bilinear"),
    resize_nearest_neighbor=_functions.resize_by("nearest"),
    resize_image_with_crop_or_pad=_respelled(_tf.image, "resize_with_crop_or_pad", "image target_height target_width"),
    transpose_image=_respelled(_tf.image, "transpose", "image name"),
)

for _names in globals(), *(_module.__dict__ for _module in (io, math, strings, image)):
    _share_functions(_names)

_readers = _taken(_datasets, "Dataset FixedLengthRecordDataset TFRecordDataset TextLineDataset")
_makers = ("Counter", "CsvDataset", "RandomDataset", "choose_from_datasets", "sample_from_datasets")
data = _namespace(
    "data",
    _tf.data,
    **_readers,
    **_taken(_iterators, "Iterator make_initializable_iterator make_one_shot_iterator"),
    **_taken(_iterators, "get_output_classes get_output_shapes get_output_types"),
    experimental=_namespace(
        "data.experimental",
        _tf.data.experimental,
        **{
            name: _datasets.adopting(maker)
            for name, maker in vars(_tf.data.experimental).items()
            if name in _makers or name.startswith("make_")
        },
    ),
)
contrib = _namespace(
    "contrib",
    data=_namespace(
        "contrib.data",
        data,
        data.experimental,
        **_taken(_datasets, "batch_and_drop_remainder padded_batch_and_drop_remainder"),
    ),
    eager=_namespace(
        "contrib.eager",
        Iterator=_iterators.EagerIterator,
        enable_eager_execution=_sessions.enable_eager_execution,
        **dict.fromkeys(("executing_eagerly", "in_eager_mode"), _tf.executing_eagerly),
        defun=_tf.function,
        py_func=_tf.py_function,
    ),
)

_gfile = _tf.io.gfile
gfile = _namespace(
    "gfile",
    **dict.fromkeys(("FastGFile", "GFile", "Open"), _gfile.GFile),
    Copy=_respelled(_gfile, "copy", "src dst overwrite", oldpath="src", newpath="dst"),
    DeleteRecursively=_respelled(_gfile, "rmtree", "path", dirname="path"),
    Exists=_respelled(_gfile, "exists", "path", filename="path"),
    Glob=_respelled(_gfile, "glob", "pattern", filename="pattern"),
    IsDirectory=_respelled(_gfile, "isdir", "path", dirname="path"),
    ListDirectory=_respelled(_gfile, "listdir", "path", dirname="path"),
    MakeDirs=_respelled(_gfile, "makedirs", "path", dirname="path"),
    MkDir=_respelled(_gfile, "mkdir", "path", dirname="path"),
    Remove=_respelled(_gfile, "remove", "path", filename="path"),
    Rename=_respelled(_gfile, "rename", "src dst overwrite", oldname="src", newname="dst"),
    Stat=_respelled(_gfile, "stat", "path", filename="path"),
    Walk=_respelled(_gfile, "walk", "top topdown", in_order="topdown"),
)
logging = _namespace(
    "logging",
    **_taken(_logging, "DEBUG INFO WARN ERROR FATAL"),
    **_taken(_tf.get_logger(), "debug info warning error fatal log"),
    warn=_tf.get_logger().warning,
    set_verbosity=_tf.get_logger().setLevel,
    get_verbosity=_tf.get_logger().getEffectiveLevel,
)
app = _flags.app

# Names that later moved into a namespace

_MOVED = {
    "floor_div": (math, "floordiv"),
    "lin_space": (_tf, "linspace"),
    "random_crop": (image, "random_crop"),
    "reverse_v2": (_tf, "reverse"),
    "sparse_tensor_to_dense": (_tf.sparse, "to_dense"),
    "where_v2": (_tf, "where"),
}
_PREFIXES = {"random_": random, "sparse_": _tf.sparse, "string_": strings}


def __getattr__(name: str) -> _typing.Any:
    if name == "flags":
        return _flags.flags()
    places = [_MOVED.get(name, (_tf, name))]
    places += [(module, name.removeprefix(prefix)) for prefix, module in _PREFIXES.items() if name.startswith(prefix)]
    places += [(module, name) for module in (math, io, strings, random, _tf.debugging)]
    return _found(name, places)
