"""Each kind of Hugging Face tokenizer as a function from texts to ids, with a text that tells it from any other."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from feedline._extras import require
from feedline.errors import FeedlineError

_PARALLELISM = "TOKENIZERS_PARALLELISM"
_FIRST_PROCESS = os.getpid()
# What transformers gives as `model_max_length` where there is none is far above this.
_LONGEST_LIMIT = 1 << 40
_PROBE = "A short Text, with 2 café\nlines."
_WHERE_IT_CAME_FROM = "name_or_path", "is_local", "local_files_only", "tokenizer_file", "special_tokens_map_file"


class Options(NamedTuple):
    add_special_tokens: bool
    max_length: int | None
    truncation: bool | None
    side: str | None

    def limit(self, own: int | None, special_tokens: int) -> int | None:
        """The length to truncate to, given the tokenizer's own and how many special tokens it adds."""
        limit = None if self.truncation is False else self.max_length or own
        if self.truncation and limit is None:
            raise ValueError("truncation=True needs max_length, as this tokenizer has no limit of its own")
        if limit is not None and self.add_special_tokens and limit <= special_tokens:
            raise ValueError(f"max_length must be above the {special_tokens} special tokens of each text; got {limit}")
        return limit

    def text(self, parts: Iterable[bytes], limit: int | None, side: str) -> str:
        """The arguments as a saved state holds them. `parts` are what the tokenizer consists of."""
        digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]
        text = f"tokenizer={digest!r}" + ("" if self.add_special_tokens else ", add_special_tokens=False")
        return text if limit is None else f"{text}, max_length={limit}, truncation_side={side!r}"


class Native:
    """Calls the Rust tokenizer, which lets go of the GIL."""

    def __init__(self, tokenizer: Any, options: Options, splits_special_tokens: bool) -> None:
        """It takes `tokenizer` for its own, and changes it."""
        if getattr(tokenizer.model, "dropout", None) or getattr(tokenizer.model, "alpha", None):
            raise _random()
        own = tokenizer.truncation or {}
        limit = options.limit(own.get("max_length"), tokenizer.num_special_tokens_to_add(False))
        side = options.side or own.get("direction", "right")
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.text = options.text([tokenizer.to_str().encode(), bytes([splits_special_tokens])], limit, side)
        if limit is not None:
            tokenizer.enable_truncation(limit, direction=side)
        self.__setstate__((tokenizer, splits_special_tokens, options.add_special_tokens, self.text))

    def __getstate__(self) -> tuple[Any, bool, bool, str]:
        """A tokenizer's own pickle leaves out `encode_special_tokens`."""
        return self._tokenizer, self._tokenizer.encode_special_tokens, self._add_special_tokens, self.text

    def __setstate__(self, state: tuple[Any, bool, bool, str]) -> None:
        self._tokenizer, splits_special_tokens, self._add_special_tokens, self.text = state
        self._tokenizer.encode_special_tokens = splits_special_tokens

    def __call__(self, texts: list[str]) -> Iterable[list[int]]:
        _avoid_lost_threads()
        # Unlike `encode_batch`, it works out no offsets.
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=self._add_special_tokens)
        return (encoding.ids for encoding in encodings)


class Called:
    """Calls a transformers tokenizer that does some or all of its work in Python."""

    def __init__(self, tokenizer: Any, options: Options) -> None:
        backend = getattr(getattr(tokenizer, "backend_tokenizer", None), "model", None)
        if (getattr(tokenizer, "sp_model_kwargs", None) or {}).get("enable_sampling") or getattr(backend, "dropout", 0):
            raise _random()
        self._tokenizer = tokenizer = copy.deepcopy(tokenizer)
        limit = options.limit(_model_limit(tokenizer, options), tokenizer.num_special_tokens_to_add())
        tokenizer.truncation_side = options.side or tokenizer.truncation_side
        self._arguments = {
            "add_special_tokens": options.add_special_tokens,
            "truncation": limit is not None,
            "max_length": limit,
            "padding": False,
            "return_attention_mask": False,
            "return_token_type_ids": False,
            "verbose": False,
        }
        # The first call also writes the settings into any Rust tokenizer, which threads must not do at once.
        probe = ascii([type(tokenizer).__name__, self([_PROBE]), sorted(tokenizer.get_vocab().items())])
        self.text = options.text([probe.encode(), *_saved_files(tokenizer)], limit, tokenizer.truncation_side)

    def __call__(self, texts: list[str]) -> Iterable[list[int]]:
        _avoid_lost_threads()
        return self._tokenizer(texts, **self._arguments)["input_ids"] if texts else []


def encoder_for(tokenizer: Any, options: Options) -> Native | Called:
    if isinstance(tokenizer, str | os.PathLike):
        return Native(_from_file(Path(tokenizer).expanduser()), options, False)
    if hasattr(tokenizer, "to_str") and hasattr(tokenizer, "encode_batch"):
        if (own := _copy(tokenizer)) is None:
            raise ValueError("Tokenize cannot copy a tokenizer that has parts written in Python; call it in a map()")
        return Native(own, options, getattr(tokenizer, "encode_special_tokens", False))
    if not (callable(tokenizer) and hasattr(tokenizer, "get_vocab") and hasattr(tokenizer, "truncation_side")):
        raise TypeError(
            "Tokenize takes a tokenizers.Tokenizer, a transformers tokenizer or the path of a tokenizer.json; "
            f"got {tokenizer!r:.60}"
        )
    if not _only_wraps(tokenizer) or (own := _copy(tokenizer.backend_tokenizer)) is None:
        return Called(tokenizer, options)
    own.no_truncation()  # That is only left over from the last call.
    limit, side = options.max_length or _model_limit(tokenizer, options), options.side or tokenizer.truncation_side
    options = options._replace(max_length=limit, side=side)
    return Native(own, options, bool(getattr(tokenizer, "split_special_tokens", False)))


def _rust_class() -> Any:
    require("tokenizers", "Tokenize", "'feedline[tokenizers]'")
    from tokenizers import Tokenizer

    return Tokenizer


def _from_file(path: Path) -> Any:
    kind, path = _rust_class(), path / "tokenizer.json" if path.is_dir() else path
    if not path.is_file():
        raise FileNotFoundError(
            f"there is no tokenizer file at {str(path)!r}. For a model's name, give Tokenize the result of "
            "tokenizers.Tokenizer.from_pretrained(name) or transformers.AutoTokenizer.from_pretrained(name)"
        )
    try:
        return kind.from_file(str(path))
    except Exception as error:  # It raises no narrower type.
        raise FeedlineError(
            f"{path} is not a tokenizer.json: {error}",
            "Load other tokenizer files with transformers.AutoTokenizer, and give Tokenize the result",
        ) from None


def _copy(tokenizer: Any) -> Any:
    """None if it has custom parts, which it cannot write down."""
    try:
        text = tokenizer.to_str()
    except Exception:  # It raises no narrower type.
        return None
    return _rust_class().from_str(text)


def _only_wraps(tokenizer: Any) -> bool:
    """Whether its ids are those of its Rust tokenizer. Some models' classes, and users', change the text or the ids."""
    own = [each for each in type(tokenizer).__mro__ if not each.__module__.startswith("transformers.tokenization_")]
    changed = any(name in vars(each) for each in own for name in ("__call__", "_encode_plus", "_batch_encode_plus"))
    return hasattr(tokenizer, "backend_tokenizer") and not changed


def _model_limit(tokenizer: Any, options: Options) -> int | None:
    limit = tokenizer.model_max_length
    return int(limit) if options.truncation and limit < _LONGEST_LIMIT else None


def _saved_files(tokenizer: Any) -> list[bytes]:
    """Saving is the one public way to all that decides the ids, such as merges or a SentencePiece model."""
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.suppress(NotImplementedError):
            tokenizer.save_pretrained(folder)
        files = {path.name: path.read_bytes() for path in sorted(Path(folder).iterdir()) if path.is_file()}
    config = json.loads(files.pop("tokenizer_config.json", b"{}"))
    kept = {name: value for name, value in config.items() if name not in _WHERE_IT_CAME_FROM}
    return [json.dumps(kept, sort_keys=True).encode(), *files.values()]


def _random() -> ValueError:
    return ValueError(
        "this tokenizer samples its tokens (BPE dropout or subword sampling) from no seed, so a pass could not be "
        "resumed. Turn that off, or call the tokenizer in a map()"
    )


def _avoid_lost_threads() -> None:
    """A fork loses the library's threads. It then stops using them, unless the variable says to: then it hangs.

    The engine's own threads still share out the blocks.
    """
    if os.environ.get(_PARALLELISM, "false") != "false":
        processes = sys.modules.get("multiprocessing")
        if os.getpid() != _FIRST_PROCESS or (processes and processes.parent_process()):
            os.environ[_PARALLELISM] = "false"
