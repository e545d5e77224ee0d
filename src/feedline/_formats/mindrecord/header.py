"""The JSON header of a MindRecord data file: its schema, its page table, and the names of its set's shards."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from feedline._columns.schema import Field, Schema, type_string
from feedline._formats.mindrecord.encryption import DataFile, encryption_mode, open_data
from feedline._io.files import File
from feedline._io.limits import LARGEST_RECORD, amount
from feedline.errors import CorruptRecordError, FeedlineError, Hint, InvalidValueError, SchemaError

PREFIX_BYTES = 8
"""The length that precedes the header and every record."""
LARGEST_HEADER = 1 << 27
NUMBER_TYPES = ("int32", "int64", "float32", "float64")
BLOB_PAGE, RAW_PAGE = "BLOB_DATA", "RAW_DATA"
LARGER_PAGES = Hint("use a larger page_size, or more shards", "larger_pages")

_SMALLER_PAGES = "restore the file, or write it again with a smaller page_size"
_LARGEST_NUMBER = 1 << 40
_REQUIRED_KEYS = {"header_size", "page", "page_size", "schema", "shard_addresses", "shard_id", "version"}


class Spec(NamedTuple):
    """A field's type as the format spells it. A shape of None is a scalar or bytes; -1 is an axis that varies."""

    type: str
    shape: tuple[int, ...] | None = None

    @classmethod
    def parse(cls, name: str, stored: Mapping[str, Any]) -> Spec:
        shape = stored.get("shape")
        spec = cls(stored["type"], None if shape is None else tuple(shape))
        if not spec._is_valid():
            raise SchemaError(f"field {name!r} is {json.dumps(stored):.80}, which is not a MindRecord type")
        return spec

    @classmethod
    def of(cls, name: str, column: Field) -> Spec:
        """The spec that stores the column as it is. Raises SchemaError if there is none."""
        shape = tuple(-1 if axis is None else axis for axis in column.shape)
        spec = cls("string" if column.type == "str" else column.type, shape or None)
        if not spec._is_valid():
            raise SchemaError(f"column {name!r} is {column}, which MindRecord cannot store")
        return spec

    def _is_valid(self) -> bool:
        if self.shape is None:
            return self.type in (*NUMBER_TYPES, "string", "bytes")
        axes = all(type(axis) is int and (axis > 0 or axis == -1) for axis in self.shape) and len(self.shape) < 32
        return self.type in NUMBER_TYPES and axes and self.shape.count(-1) < 2 and self.elements < _LARGEST_NUMBER

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None

    @property
    def varies(self) -> bool:
        return -1 in (self.shape or ())

    @property
    def elements(self) -> int:
        """The product of the fixed axes."""
        return abs(math.prod(self.shape or ()))

    def to_field(self) -> Field:
        shape = [None if axis < 0 else axis for axis in self.shape or ()]
        return Field(type_string("str" if self.type == "string" else self.type, shape))

    def to_json(self) -> dict[str, Any]:
        return {"type": self.type} if self.shape is None else {"shape": list(self.shape), "type": self.type}


@dataclass(slots=True)
class BlobPage:
    """Holds the blob records of one row group. `size` is the bytes in use."""

    size: int
    group: int
    start_row: int
    end_row: int


@dataclass(slots=True)
class RawPage:
    """Holds the scalar records of some row groups. `offsets` says where in the page each group starts."""

    size: int
    offsets: dict[int, int]


class Extent(NamedTuple):
    """Where a group's records of one kind lie: the page, and the bytes of the file."""

    page: int
    start: int
    end: int


class Group(NamedTuple):
    number: int
    start_row: int
    end_row: int
    raw: Extent
    blob: Extent


@dataclass(slots=True)
class Header:
    """`specs` are kept in field order, which is by name. A page's position in `pages` is its id."""

    specs: dict[str, Spec]
    shard_addresses: list[str]
    shard_id: int = 0
    header_size: int = 1 << 24
    page_size: int = 1 << 25
    index_fields: list[str] = field(default_factory=list)
    pages: list[BlobPage | RawPage] = field(default_factory=list)
    compression_size: int = 0
    """The same in all the shards of a set, and so part of what tells sets apart."""
    description: str = ""
    version: str = "3.0"

    def __post_init__(self) -> None:
        self.specs = dict(sorted(self.specs.items()))

    @property
    def schema(self) -> Schema:
        return {name: spec.to_field() for name, spec in self.specs.items()}

    @property
    def blob_fields(self) -> list[str]:
        return [name for name, spec in self.specs.items() if spec.is_blob]

    @property
    def scalar_fields(self) -> list[str]:
        return [name for name, spec in self.specs.items() if not spec.is_blob]

    @property
    def packs_integers(self) -> bool:
        return self.version == "3.0"

    @property
    def rows(self) -> int:
        return sum(page.end_row - page.start_row for page in self.pages if isinstance(page, BlobPage))

    def page_offset(self, page: int) -> int:
        return self.header_size + page * self.page_size

    def groups(self) -> list[Group]:
        """The row groups in reading order. Raises ValueError if the page table contradicts itself."""
        raw: dict[int, Extent] = {}
        blobs: list[tuple[BlobPage, Extent]] = []
        for number, page in enumerate(self.pages):
            base = self.page_offset(number)
            _require(page.size <= self.page_size, f"page {number} is larger than the page size")
            problem = f"page {number} holds {page.size} bytes, and the limit is {amount(LARGEST_RECORD)}"
            _require(page.size <= LARGEST_RECORD, problem, _SMALLER_PAGES)
            if isinstance(page, BlobPage):
                blobs.append((page, Extent(number, base, base + page.size)))
                continue
            ends = [*list(page.offsets.values())[1:], page.size]
            for (listed, start), end in zip(page.offsets.items(), ends):
                _require(start <= end and listed not in raw, f"row group {listed} is misplaced in page {number}")
                raw[listed] = Extent(number, base + start, base + end)
        groups, row = [], 0
        for page, blob in sorted(blobs, key=lambda pair: pair[0].group):
            _require(page.group in raw, f"row group {page.group} has no scalar page")
            group = Group(page.group, page.start_row, page.end_row, raw.pop(page.group), blob)
            room = min(page.size, group.raw.end - group.raw.start) // PREFIX_BYTES
            fits = row == page.start_row and min(room, 1) <= page.end_row - row <= room
            _require(fits, f"the rows of group {page.group} do not fit its pages")
            groups.append(group)
            row = page.end_row
        _require(all(extent.start == extent.end for extent in raw.values()), "a row group has no blob page")
        return groups

    def to_bytes(self) -> bytes:
        """The start of the file: the length and the JSON. The caller checks that it fits `header_size`."""
        specs = {name: spec.to_json() for name, spec in self.specs.items()}
        stored = {
            "header_size": self.header_size,
            "index_fields": [{"index_field": name, "schema_id": 0} for name in self.index_fields] or None,
            "page": self._page_table() or None,
            "page_size": self.page_size,
            "compression_size": self.compression_size,
            "schema": [{"blob_fields": self.blob_fields, "desc": self.description, "schema": specs}],
            "shard_addresses": self.shard_addresses,
            "shard_id": self.shard_id,
            "statistics": None,
            "version": self.version,
        }
        # A file's name need not be UTF-8. Its other bytes are lone surrogates, which become JSON's own escapes.
        text = json.dumps(stored, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace")
        return len(text).to_bytes(PREFIX_BYTES, "little") + text

    def _page_table(self) -> list[dict[str, Any]]:
        table, next_raw_id = [], 0
        for number, page in enumerate(self.pages):
            if isinstance(page, BlobPage):
                kind, type_id, start, end, offsets = BLOB_PAGE, page.group, page.start_row, page.end_row, {0: 0}
            else:
                kind, type_id, start, end, offsets = RAW_PAGE, next_raw_id, 0, 0, page.offsets
                next_raw_id = number + 1
            table.append(
                {
                    "end_row_id": end,
                    "page_id": number,
                    "page_size": page.size,
                    "page_type": kind,
                    "page_type_id": type_id,
                    "row_group_ids": [{"id": group, "offset": offset} for group, offset in offsets.items()],
                    "shard_id": self.shard_id,
                    "start_row_id": start,
                }
            )
        return table


def is_mindrecord(path: str) -> bool:
    """Whether a file is a MindRecord data file by its content, even if encrypted or with a damaged header."""
    with File(path) as file:
        if encryption_mode(file) or file.read_at(PREFIX_BYTES, 32).startswith(b'{"header_size":'):
            return True
        try:
            return _stored_json(file).keys() >= _REQUIRED_KEYS
        except (ValueError, RecursionError):
            return False


def read_header(path: str, key: bytes | None = None) -> Header:
    with open_data(path, key) as file:
        return parse_header(file)


def parse_header(file: DataFile) -> Header:
    """Raises CorruptRecordError unless the header is whole and consistent. It does not look at the pages."""
    try:
        header = _from_json(_stored_json(file))
        header.groups()
    except SchemaError as error:
        raise SchemaError.at(file.path, error) from None
    except InvalidValueError as error:
        raise CorruptRecordError(file.path, 0, 0, f"bad MindRecord header: {error.cause}", *error.hints) from None
    except FeedlineError:
        raise
    except KeyError as error:
        raise CorruptRecordError(file.path, 0, 0, f"the header lacks {error}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise CorruptRecordError(file.path, 0, 0, f"bad MindRecord header: {error}") from None
    return header


def _stored_json(file: DataFile) -> dict[str, Any]:
    start = file.read_at(0, 16)
    length = int.from_bytes(start[:PREFIX_BYTES], "little")
    _require(not start.startswith(b"SQLite format 3"), "this is an index", "name the data file, without .db")
    _require(length > 0, "there is none, so the writer never committed", "write the file again")
    _require(start[PREFIX_BYTES:][:1] in b"{", "this is not a MindRecord file")
    too_large = f"it states {length} bytes, and the limit is {amount(LARGEST_HEADER)}"
    _require(length <= LARGEST_HEADER, too_large, "this is not a MindRecord file, or must be restored from a good copy")
    _require(PREFIX_BYTES + length <= file.size, "the file is cut short inside it")
    stored: dict[str, Any] = json.loads(file.read_at(PREFIX_BYTES, length).decode())
    return stored


def _from_json(stored: dict[str, Any]) -> Header:
    _require(stored["version"] in ("2.0", "3.0"), f"its version is {stored['version']!r:.20}, not '2.0' or '3.0'")
    (schema,) = stored["schema"]
    header = Header(
        specs={name: Spec.parse(name, spec) for name, spec in schema["schema"].items()},
        shard_addresses=[os.path.basename(name) for name in stored["shard_addresses"]],
        shard_id=_number(stored, "shard_id"),
        header_size=_number(stored, "header_size"),
        page_size=_number(stored, "page_size"),
        index_fields=[entry["index_field"] for entry in stored.get("index_fields") or ()],
        pages=[_page(number, entry) for number, entry in enumerate(stored["page"] or ())],
        compression_size=stored.get("compression_size", 0),
        description=schema.get("desc", ""),
        version=stored["version"],
    )
    _require(bool(header.specs), "the schema has no fields")
    _require(header.shard_id < len(header.shard_addresses), "shard_id is not that of a listed shard")
    return header


def _page(number: int, entry: dict[str, Any]) -> BlobPage | RawPage:
    _require(entry["page_id"] == number, f"page {number} is missing from the page table")
    if entry["page_type"] == BLOB_PAGE:
        return BlobPage(*(_number(entry, key) for key in ("page_size", "page_type_id", "start_row_id", "end_row_id")))
    _require(entry["page_type"] == RAW_PAGE, f"page {number} has the unknown type {entry['page_type']!r:.40}")
    offsets = {_number(group, "id"): _number(group, "offset") for group in entry["row_group_ids"] or ()}
    return RawPage(_number(entry, "page_size"), offsets)


def _number(stored: dict[str, Any], key: str) -> int:
    value: int = stored[key]
    _require(type(value) is int and 0 <= value < _LARGEST_NUMBER, f"{key} is {value!r:.40}")
    return value


def _require(holds: bool, problem: str, *hints: str) -> None:
    if not holds:
        raise InvalidValueError(problem, *hints)
