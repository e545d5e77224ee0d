"""TensorFlow Datasets folders, for `inspect`, `convert` and the like."""

from __future__ import annotations

import glob
import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from feedline._api.combining import concat
from feedline._api.dataset import Dataset
from feedline._api.tools.classification_formats import describe_classes, with_class_names
from feedline._columns.schema import Schema
from feedline._columns.schema_inference import DatasetProfile
from feedline._formats.tfrecord.tfds.folder import TfdsFolder, holds_dataset
from feedline._formats.tfrecord.tfds.source import open_sources
from feedline._io.file_names import suffix_of
from feedline._io.paths import is_url, split_query
from feedline._plan import properties
from feedline._plan.nodes import Read
from feedline._plan.schemas import classes_of, static_schema
from feedline._protocols.adapter import CLASS_NAME, Contents, FormatAdapter, Reader, ReadOptions
from feedline._protocols.recovery import Advance
from feedline._protocols.target import checking
from feedline.errors import FeedlineError, FeedlineWarning, Hint


class _ShardPath(str):
    """A file that `verify` checks by itself. It carries its folder, which a template may put at any height."""

    folder: str


class TfdsAdapter(FormatAdapter):
    """It is given folders. Its `paths` are the files of the split."""

    title = "TensorFlow Datasets"

    @classmethod
    def claims_folder(cls, path: str) -> bool:
        # Asking a store costs requests, which a pattern or a data file's name can spare.
        bare, suffix = split_query(path)[0], suffix_of(path)
        may_be_folder = glob.escape(bare) == bare and (not suffix or suffix[1:].isdigit())
        try:
            return (may_be_folder if is_url(path) else os.path.isdir(path)) and holds_dataset(path)
        except (OSError, FeedlineError):
            return False  # The search for its files meets the same error, and reports it.

    @classmethod
    def data_files(cls, paths: list[str], options: ReadOptions, *, damaged: bool) -> list[str]:
        """The tools that work file by file take every split by default."""
        if not damaged:
            return paths
        files = []
        for folder in map(TfdsFolder, paths):
            with checking("split"):
                terms = folder.choose(options.get("split", "all"))
            for path in dict.fromkeys(shard.path for shards in terms for shard in shards):
                files.append(file := _ShardPath(path))
                file.folder = folder.path
        return list(files)

    def __init__(self, reader: Reader, paths: list[str], options: ReadOptions, advance: Advance) -> None:
        super().__init__(reader, paths, options, advance)
        self.parameters.remove("schema")  # It cannot cast, so `convert` does.
        self._folders = [TfdsFolder(getattr(path, "folder", path)) for path in paths]
        self._files = [path for path in paths if isinstance(path, _ShardPath)]
        if not self._files and "split" not in self.options:
            self._choose_split(self._folders[0])
        self._stored = self._open()
        self.paths = list(dict.fromkeys(path for each in properties.sources(self._stored._plan) for path in each.paths))

    def _choose_split(self, folder: TfdsFolder) -> None:
        split = "train" if "train" in folder.splits else next(iter(folder.splits))
        if split != "train":
            self.options["split"] = split
        if others := [name for name in folder.splits if name != split]:
            hint = Hint(f"for another, pass split={others[0]!r}", "split", split=others[0])
            cause = f"reading the {split} split of {folder.path}, which also has {', '.join(others)}"
            warnings.warn(FeedlineWarning(cause, hint), stacklevel=1)

    def _open(self) -> Dataset:
        parts = []
        for folder, file in zip(self._folders, self._files):
            shards = [[shard] for shards in folder.splits.values() for shard in shards if shard.path == file]
            parts += [Dataset(Read(source)) for source in open_sources(folder, shards[:1], None, {})]
        with checking(*self.options):
            parts = parts or [self.reader(folder.path, **self.options) for folder in self._folders]
        return parts[0] if len(parts) == 1 else concat(parts)

    def rows(self, schema: Schema | None = None, columns: Sequence[str] | None = None) -> Dataset:
        fields, classes = static_schema(self._stored._plan) or {}, classes_of(self._stored._plan)
        labels = [name for name in classes if name in fields and str(fields[name]) == "int64"]
        if CLASS_NAME in fields or not ("label" in labels or len(labels) == 1):
            return self._stored
        label = "label" if "label" in labels else labels[0]
        return with_class_names(self._stored, classes[label], label)

    def decoded_rows(self) -> Dataset:
        return self._stored

    def codecs(self, path: str) -> set[str]:
        return {"none"}

    def inspect(self, profile_of: Callable[[Any], DatasetProfile]) -> Contents:
        profile, folder = profile_of(self._stored), self._folders[0]
        schema = static_schema(self._stored._plan) or {}
        features = {name: (sorted(each.kinds or {each.fallback.type}), each) for name, each in profile.columns.items()}
        sizes = (f"{name} ({sum(shard.records for shard in shards):,} rows)" for name, shards in folder.splits.items())
        notes = [f"{folder.title} has the splits {', '.join(sizes)}"]
        notes += [
            f"Classes of {name!r}: {describe_classes(names)}" for name, names in classes_of(self._stored._plan).items()
        ]
        arguments = ["folder", *(f"{name}={value!r}" for name, value in self.options.items())]
        return Contents(profile.rows, features, schema, notes, arguments)
