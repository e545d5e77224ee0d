"""The labelled files of a folder, in Keras's order and with its validation split."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline._internal import Array
from feedline.compat import tensorflow as tf
from feedline.compat._errors import Unsupported


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")


def check_format(format: str) -> None:
    check_choice("format", format, ("tf", "grain"))
    if format == "grain":
        raise Unsupported("format='grain' is not supported; call this function of real Keras, after `import keras`")


def drawn_seed(seed: int | None) -> int:
    """From NumPy's global generator, which `keras.utils.set_random_seed` seeds."""
    return int(np.random.randint(10**6)) if seed is None else seed


def buffer_size(batch_size: int | None) -> int:
    return 1024 if batch_size is None else 8 * batch_size


@dataclass
class Listing:
    """The arguments that the three readers share."""

    directory: Any
    labels: Any
    label_mode: str | None
    class_names: Any
    batch_size: int | None
    shuffle: bool
    seed: int | None
    validation_split: float | None
    subset: str | None
    follow_links: bool
    verbose: bool

    def datasets(
        self, kind: str, endings: tuple[str, ...], load: Callable[[Any], Any], *, padded: bool = False
    ) -> list[Any]:
        """One, or the training and the validation one. `load` makes an element's data from its file's name."""
        self._check()
        seed = drawn_seed(self.seed)
        paths, labels, classes = self._files(endings)
        if self.verbose:
            _say(f"Found {len(paths)} files" + ("." if classes is None else f" belonging to {len(classes)} classes."))
        if self.label_mode == "binary" and classes is not None and len(classes) != 2:
            raise ValueError(f"label_mode='binary' needs exactly 2 classes; found {classes}")
        order = np.random.RandomState(seed).permutation(len(paths)) if self.shuffle else np.arange(len(paths))
        cut = len(paths) - int((self.validation_split or 0) * len(paths))
        parts = {None: order, "training": order[:cut], "validation": order[cut:]}
        made = []
        for subset in ("training", "validation") if self.subset == "both" else (self.subset,):
            rows = parts[subset]
            if subset:
                _say(f"Using {len(rows)} files for {subset}.")
            if not len(rows):
                what = f"{subset} {kind}" if subset else kind
                raise ValueError(f"No {what} found in directory {self.directory}; their names must end in {endings}")
            names = [paths[row] for row in rows]
            files = np.array(list(map(os.fsencode, names)), object)
            targets = None if labels is None else self._encoded(labels[rows], len(classes or ()))
            dataset = tf.data.Dataset.from_tensor_slices(files if targets is None else (files, targets))
            if self.shuffle and (self.subset, subset) != ("both", "validation"):
                dataset = dataset.shuffle(buffer_size(self.batch_size), seed)
            dataset = dataset.map(load if targets is None else lambda name, label: (load(name), label))
            if self.batch_size is not None:
                dataset = (dataset.padded_batch if padded else dataset.batch)(self.batch_size)
            dataset = dataset.prefetch(tf.data.AUTOTUNE)
            vars(dataset).update(class_names=classes, file_paths=names)
            made.append(dataset)
        return made

    def _check(self) -> None:
        inferred = isinstance(self.labels, str) and self.labels == "inferred"
        if not (inferred or self.labels is None or isinstance(self.labels, list | tuple)):
            raise ValueError(
                f"labels must be 'inferred', None, or a list with an integer for each file; got {self.labels!r:.60}"
            )
        check_choice("label_mode", self.label_mode, ("int", "categorical", "binary", None))
        if self.class_names is not None and not (inferred and self.label_mode):
            raise ValueError("class_names can be given only with labels='inferred' and a label_mode")
        if self.validation_split and not 0 < self.validation_split < 1:
            raise ValueError(f"validation_split must be between 0 and 1; got {self.validation_split}")
        if bool(self.validation_split) != bool(self.subset):
            raise ValueError("give both validation_split and subset, or neither")
        check_choice("subset", self.subset, ("training", "validation", "both", None))
        if self.validation_split and self.shuffle and self.seed is None:
            raise ValueError("a shuffled validation_split needs a seed, or the two subsets would share files")

    def _files(self, endings: tuple[str, ...]) -> tuple[list[str], Array | None, list[str] | None]:
        """Their paths, their labels, and the names of the classes."""
        root = os.fspath(self.directory)
        if "://" in root:
            raise Unsupported(f"{root} is not a local folder; copy it, or call this function of real Keras")
        if self.labels != "inferred" or self.label_mode is None:
            paths = self._below(root, endings)
            if self.labels is None or self.label_mode is None:
                return paths, None, None
            if len(self.labels) != len(paths):
                raise ValueError(f"there are {len(self.labels)} labels, but {len(paths)} files in {root}")
            return paths, tf.constant(self.labels).numpy(), list(map(str, sorted(set(self.labels))))
        with os.scandir(root) as entries:
            classes = sorted(each.name for each in entries if each.is_dir() and not each.name.startswith("."))
        if self.class_names is not None:
            if not set(self.class_names) <= set(classes):
                raise ValueError(f"class_names must be among the subfolders {classes}; got {self.class_names}")
            classes = self.class_names
        groups = [self._below(os.path.join(root, name), endings) for name in classes]
        labels = np.repeat(np.arange(len(groups), dtype=np.int32), list(map(len, groups)))
        return [path for group in groups for path in group], labels, classes

    def _below(self, folder: str, endings: tuple[str, ...]) -> list[str]:
        # A folder that cannot be listed is an error, as its files would be left out without a word.
        found = sorted(os.walk(folder, onerror=_raise, followlinks=self.follow_links))
        return [
            os.path.join(at, name) for at, _, names in found for name in sorted(names) if name.lower().endswith(endings)
        ]

    def _encoded(self, labels: Array, classes: int) -> Any:
        if self.label_mode == "categorical":
            return tf.one_hot(labels, classes)
        return labels.astype(np.float32)[:, None] if self.label_mode == "binary" else labels


def _raise(error: OSError) -> None:
    raise error


def _say(message: str) -> None:
    keras = sys.modules.get("keras")
    if keras is None or keras.config.is_interactive_logging_enabled():
        print(message)
