"""Finding a dataset's version folder, and reading what it says of itself."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from feedline._formats.tfrecord.tfds.features import Feature, parse_features, snake_case
from feedline._formats.tfrecord.tfds.splits import Shard, choose_shards
from feedline._io.files import File, find_versions, kind_of, store_for
from feedline._io.magic import WRAPPERS, identify
from feedline._io.paths import PathLike, child, locate, name_of, split_query
from feedline.errors import FeedlineError, InvalidValueError, NoFilesError

INFO, FEATURES = "dataset_info.json", "features.json"
_VERSION = re.compile(r"\d+\.\d+\.\d+")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_RESTORE = "Restore the file from a good copy"
_SAMPLED_FOLDERS = 20


class TfdsFolder:
    """One version of a dataset. `folder` is its own folder, or one above it."""

    def __init__(self, folder: PathLike) -> None:
        self.path = _version_folder(locate(folder))
        info = _load_json(path := child(self.path, INFO))
        with _malformed(path):
            info = snake_case(info)
            if isinstance(info.get("splits"), dict) or "builder_name" in info:
                raise FeedlineError(
                    f"{self.path} is a Hugging Face dataset, and not one of TensorFlow Datasets",
                    "Open it with datasets.load_from_disk, and give that to fl.from_source",
                )
            self._require_tfrecord([info.get("file_format") or "tfrecord", *info.get("alternative_file_formats", ())])
            self.title = "/".join(filter(None, map(info.get, ("name", "config_name", "version"))))
            splits = [snake_case(split) for split in info.get("splits", ())]
            self.splits = {split["name"]: self._shards(info["name"], split) for split in splits}
        if not self.splits:
            raise FeedlineError(f"{path} lists no splits", "Prepare the dataset again")
        if kind_of(described := child(self.path, FEATURES)) == "file":
            path, description = described, _load_json(described)
        elif not (description := info.get("features")):
            raise NoFilesError(
                f"{described} does not exist, as in folders from before TensorFlow Datasets 4",
                "Prepare the dataset again, or read its files with read_tfrecord",
            )
        with _malformed(path):
            self.features = parse_features(description)

    def _require_tfrecord(self, formats: list[str]) -> None:
        if "tfrecord" not in formats:
            raise FeedlineError(
                f"{self.path} is stored as {formats[0]!r:.40}, and only 'tfrecord' is read",
                "Prepare it with file_format='tfrecord', or convert it with `tfds convert_format`",
            )

    def _shards(self, dataset: str, split: Mapping[str, Any]) -> list[Shard]:
        lengths = [int(length) for length in split.get("shard_lengths", ())]
        if min(lengths, default=0) < 0:
            raise ValueError("a shard has a negative length")
        digits, shards = max(len(str(len(lengths))), 5), []
        for number, length in enumerate(lengths):
            index, count = f"{number:0{digits}}", f"{len(lengths):0{digits}}"
            values = {"DATASET": dataset, "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}
            values |= {"SHARD_INDEX": index, "NUM_SHARDS": count, "SHARD_X_OF_Y": f"{index}-of-{count}"}
            pieces = re.split(r"\{(\w+)\}", split.get("filepath_template") or _TEMPLATE)
            pieces[1::2] = map(values.__getitem__, pieces[1::2])
            if (name := "".join(pieces)).startswith("/") or ".." in name.split("/") or "\0" in name:
                raise ValueError(f"{name!r} does not name a file in the folder")
            shards.append(Shard(child(self.path, name), length, 0, length))
        return shards

    def choose(self, split: str) -> list[list[Shard]]:
        """The shards of each term of a split string."""
        try:
            return choose_shards(split, self.splits)
        except InvalidValueError as error:
            raise InvalidValueError.at(self.path, error) from None

    def require_files(self, shards: Iterable[Shard]) -> None:
        versions = find_versions(list(dict.fromkeys(shard.path for shard in shards)))
        if missing := [path for path, version in versions.items() if version is None]:
            others = f", nor do {len(missing) - 1:,} more" * (len(missing) > 1)
            raise NoFilesError(f"{missing[0]} does not exist{others}, though {INFO} lists it", "Copy the whole folder")

    def class_names(self, features: Iterable[Feature]) -> dict[str, tuple[str, ...]]:
        """By column, for those that have a labels file."""
        files = {each: child(self.path, each.labels_file) for each in features if each.class_count is not None}
        versions = find_versions(list(files.values()))
        return {each.name: _load_names(path, each) for each, path in files.items() if versions[path]}


def holds_dataset(folder: str) -> bool:
    """Whether it looks like a version's folder, or like a dataset's or a config's. It looks in few subfolders."""

    def is_version(path: str) -> bool:
        return all(kind_of(child(path, name)) == "file" for name in (INFO, FEATURES))

    if is_version(folder):
        return True
    if kind_of(folder) != "directory":
        return False
    inner = list(_subfolders(folder).values())
    # Each listing is a request in a store, where most folders of folders are partitions.
    configs = inner[: 1 if store_for(folder).slow_requests else _SAMPLED_FOLDERS]
    return any(map(is_version, itertools.chain.from_iterable(map(_versions, [folder, *configs] if inner else []))))


def _version_folder(folder: str) -> str:
    # This comes first, as a web server may not answer for the folder itself.
    if _has_info(folder):
        return folder
    if (kind := kind_of(folder)) == "file":
        raise FeedlineError(f"{folder} is a file", f"name the folder that holds {INFO}")
    if kind is None:
        raise NoFilesError(f"{folder} does not exist")
    if found := _latest(folder):
        return found
    configs = {name: found for name, path in _subfolders(folder).items() if (found := _latest(path))}
    if len(configs) == 1:
        return next(iter(configs.values()))
    if not configs:
        raise NoFilesError(
            f"{folder} has no {INFO}, and neither has a version folder under it",
            "Name the folder of one dataset, such as ~/tensorflow_datasets/mnist",
        )
    if kind_of(path := child(folder, ".config/metadata.json")) == "file":
        with _malformed(path):
            if (default := _load_json(path).get("default_config_name")) in configs:
                return configs[default]
    raise FeedlineError(f"{folder} holds several datasets or configs: {', '.join(configs):.300}", "name one of them")


def _has_info(folder: str) -> bool:
    return kind_of(child(folder, INFO)) == "file"


def _latest(folder: str) -> str | None:
    return next(filter(_has_info, _versions(folder)), None)


def _versions(folder: str) -> list[str]:
    """The subfolders that are named as versions, from the latest."""
    found = {name: path for name, path in _subfolders(folder).items() if _VERSION.fullmatch(name)}
    return [found[name] for name in sorted(found, key=lambda name: list(map(int, name.split("."))), reverse=True)]


def _subfolders(folder: str) -> dict[str, str]:
    paths = sorted(path for path, is_folder in store_for(folder).listing(folder).items() if is_folder)
    named = {name_of(split_query(path)[0].rstrip("/")): path for path in paths}
    return {name: path for name, path in named.items() if name and not name.startswith(".")}


def _read(path: str) -> bytes:
    with File(path) as file:
        data = file.readall()
    if kind := identify(data, WRAPPERS):
        raise FeedlineError(f"{path}: it looks like {kind[0]}", kind[1])
    return data


def _load_json(path: str) -> Any:
    try:
        return json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise FeedlineError(f"{path}: this is not JSON ({error})", _RESTORE) from None


@contextlib.contextmanager
def _malformed(path: str) -> Iterator[None]:
    try:
        yield
    except FeedlineError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        problem = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise FeedlineError(f"{path} is not as TensorFlow Datasets writes it: {problem:.200}", _RESTORE) from None


def _load_names(path: str, feature: Feature) -> tuple[str, ...]:
    try:
        lines = re.split("[\r\n]", (text := _read(path).decode("utf-8-sig")))
        if "\0" in text:
            raise ValueError("it has NUL characters, as UTF-16 does")
    except ValueError as error:
        raise FeedlineError(f"{path}: this is not UTF-8 text ({error})", "Save it as UTF-8") from None
    names = tuple(filter(None, map(str.strip, lines)))
    if feature.class_count and len(names) != feature.class_count:
        raise FeedlineError(
            f"{path} has {len(names):,} names, but {FEATURES} gives {feature.name!r} {feature.class_count:,} classes",
            "Give it one name on each line, or delete it to read the labels without names",
        )
    return names
