"""What you need to add a file format or a random step. docs/extending.md shows each."""

from feedline._columns.block import Block
from feedline._protocols.block_sizer import BlockSizer
from feedline._protocols.file_index import FileIndex
from feedline._protocols.record_index import RecordIndex, Records
from feedline._protocols.record_source import RecordSource
from feedline._protocols.record_table import RecordTable
from feedline._protocols.source import Chunk, ScanSource, Source, TableSource, counting_from
from feedline._protocols.table import Table
from feedline.ext._check_source import check_source
from feedline.ext._check_step import check_step
from feedline.ext._sources import blocks_from_columns, blocks_from_rows, find_files, open_file, read
from feedline.ext._steps import RandomStep, RowRandom

__all__ = [
    "Block",
    "BlockSizer",
    "Chunk",
    "FileIndex",
    "RandomStep",
    "RecordIndex",
    "RecordSource",
    "RecordTable",
    "Records",
    "RowRandom",
    "ScanSource",
    "Source",
    "Table",
    "TableSource",
    "blocks_from_columns",
    "blocks_from_rows",
    "check_source",
    "check_step",
    "counting_from",
    "find_files",
    "open_file",
    "read",
]
