"""All that the drop-in layers and the command use of the engine, beyond the public API. Users do not import it."""

import importlib
from typing import TYPE_CHECKING

from feedline._api.readers import read_csv_typed_by_all_rows
from feedline._arguments import (
    amounts,
    choice,
    flag,
    function,
    interval,
    listed,
    number,
    per_channel,
    positive,
    split_sizes,
    whole,
    within,
)
from feedline._columns.block import Block, Row, State, concat_blocks
from feedline._columns.builder import as_value, column_of
from feedline._columns.cast import cast_exactly
from feedline._columns.collate import Padding, collate, full_of_padding, is_dense, padded
from feedline._columns.column import (
    Array,
    Column,
    Ragged,
    concat_columns,
    copy_column,
    copy_spans,
    has_absent,
    is_object_column,
    new_array,
    object_column,
    offsets_of,
    row_sizes,
    spans,
    take_spans,
)
from feedline._columns.counter_rng import below, derive_seed, mix, random_permutation, uniform, uniform_draws
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._columns.schema import NUMBER_TYPES, Schema, Shape, no_such_column, select_fields, type_string
from feedline._columns.step import BlockStep, Step
from feedline._columns.text import Stored, Text, plain
from feedline._core import example, float_images, framing
from feedline._core.counter_rng import philox_words
from feedline._expr.kernels import KeyIndex, from_front, hash_buckets, log1p_of_each, slice_spans
from feedline._formats.cache_file.file import CacheFileTable, CacheFileWriter
from feedline._formats.cifar.source import CifarSource
from feedline._formats.csv.header_detection import looks_like_values
from feedline._formats.csv.scanner import Dialect, Place, scan_rows
from feedline._formats.folders.source import ImageFolders
from feedline._formats.lines.source import BytesDecoder, Lines, LineSource, TextDecoder
from feedline._formats.memory.source import IndexedSource, IteratedSource
from feedline._formats.mnist.source import MnistSource
from feedline._formats.tfrecord.damage import FRAME_BYTES, HEADER_BYTES
from feedline._formats.tfrecord.raw_features import BYTES, KIND_NAMES, NO_KIND, Features, RawFeatures
from feedline._formats.tfrecord.schema_file import load_schema_file, parse_schema_json
from feedline._formats.tfrecord.source import TFRecordSource
from feedline._interop.patching import wrap
from feedline._io.digests import file_digests
from feedline._io.discovery import find_files, whole_sets
from feedline._io.file_names import may_be_data
from feedline._io.files import file_version
from feedline._io.interrupts import complete, ending_with, interrupts_deferred
from feedline._io.local import LOCAL, sync
from feedline._io.paths import Files, PathLike, absolute, describe_files, local_only
from feedline._io.shard_sets import Found
from feedline._io.temp_files import clear_abandoned, hidden_name, remove_files
from feedline._io.text_encoding import decode_text
from feedline._plan import migration, nodes, properties
from feedline._plan.column_names import check_distinct, renamed
from feedline._plan.epochs import Epochs
from feedline._plan.nodes import Read
from feedline._plan.schemas import static_schema
from feedline._plan.seeds import Draws, EpochCounter, PositionSeed, Seed
from feedline._preview.values import aligned, as_text, brief
from feedline._protocols.file_sources import ends_at_damage
from feedline._protocols.row_writer import RowWriter
from feedline._protocols.sink import ShardedSink
from feedline._runtime.hashing import Arbitrary, reads_files
from feedline._runtime.iterator import DatasetIterator
from feedline._runtime.operators.columnwise import row_by_row_on_error
from feedline._runtime.operators.parallel_map import RoundRobin
from feedline._runtime.operators.scanning import ScanInput
from feedline._runtime.operators.user_code import map_rows
from feedline._runtime.stream import Stream, fixed, subset
from feedline._runtime.tables import MappedTable
from feedline._runtime.threads import ExecutionScope, Pending
from feedline._runtime.worker_seeds import reseed_generators
from feedline._runtime.writing import write
from feedline._settings import settings
from feedline.image._changes import Kind, changed
from feedline.image._codec import decode, decode_16_bit, decode_frames, format_of, read_jpeg_shape
from feedline.image._color import adjust_brightness, adjust_contrast, adjust_hue, adjust_saturation, hue_angle, luma
from feedline.image._decode import encoded_bytes
from feedline.image._erasing import erased_part
from feedline.image._fusion import ImageStep
from feedline.image._geometry import Resample
from feedline.image._lazy_images import LazyImages, Numbers, Sampling, rendered
from feedline.image._mixing import blend_images, blend_labels, cut_box, paste_boxes
from feedline.image._pillow import encode_image
from feedline.image._policies import Policy
from feedline.image._tone import (
    adjust_gamma,
    adjust_sharpness,
    equalize,
    gaussian_blur,
    map_levels,
    posterize,
    rounded,
    solarize,
    stretch_contrast,
)
from feedline.image._warp import Affine, resize_exactly, warp, warp_with_pillow

if TYPE_CHECKING:
    from feedline._api.tools.contact_sheets import contact_sheet
    from feedline._api.tools.formats import WRITABLE
    from feedline._formats.csv.header import Options, own_names, read_layout
    from feedline._formats.csv.source import CsvSource
    from feedline._formats.mindrecord.decode import Decoder
    from feedline._formats.mindrecord.encode import Encoder, stored_schema
    from feedline._formats.mindrecord.encryption import parse_key
    from feedline._formats.mindrecord.header import Header, Spec, read_header
    from feedline._formats.mindrecord.shard_set import MOST_SHARDS, existing_set
    from feedline._formats.mindrecord.source import MindRecordSource
    from feedline._formats.mindrecord.writer import MindRecordSink, size_options
    from feedline._interop.tensorflow.dataset import FeedDataset, FeedIterator, flat_specs
    from feedline._interop.tensorflow.graph import feed_variant, reader_variant
    from feedline._interop.tensorflow.reader import Feed, Reader
    from feedline._runtime.process_pool import start_pool
else:
    # These import pyarrow, SQLite or TensorFlow, which most programs never need.
    _HOMES = {
        "_api.tools.contact_sheets": ("contact_sheet",),
        "_api.tools.formats": ("WRITABLE",),
        "_formats.csv.header": ("Options", "own_names", "read_layout"),
        "_formats.csv.source": ("CsvSource",),
        "_formats.mindrecord.decode": ("Decoder",),
        "_formats.mindrecord.encode": ("Encoder", "stored_schema"),
        "_formats.mindrecord.encryption": ("parse_key",),
        "_formats.mindrecord.header": ("Header", "Spec", "read_header"),
        "_formats.mindrecord.shard_set": ("MOST_SHARDS", "existing_set"),
        "_formats.mindrecord.source": ("MindRecordSource",),
        "_formats.mindrecord.writer": ("MindRecordSink", "size_options"),
        "_runtime.process_pool": ("start_pool",),
        "_interop.tensorflow.dataset": ("FeedDataset", "FeedIterator", "flat_specs"),
        "_interop.tensorflow.graph": ("feed_variant", "reader_variant"),
        "_interop.tensorflow.reader": ("Feed", "Reader"),
    }

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"feedline.{module}"), name)
        raise AttributeError(name)
