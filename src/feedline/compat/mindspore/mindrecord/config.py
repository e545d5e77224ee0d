"""`mindspore.mindrecord.config`: the key for encrypted files."""

from __future__ import annotations

from feedline._internal import parse_key
from feedline.compat.mindspore._failures import unsupported

__all__ = ["set_dec_mode", "set_enc_key", "set_enc_mode"]

_key: bytes | None = None


def set_enc_key(enc_key: str | None) -> None:
    """Read encrypted files with this key from now on. Writing is refused until it is None again."""
    global _key
    if not isinstance(enc_key, str | None):
        raise ValueError(f"enc_key must be a str or None; got {type(enc_key).__name__}")
    _key = parse_key(enc_key)


def set_enc_mode(enc_mode: str = "AES-GCM") -> None:
    """Only AES-GCM is supported."""
    _check_mode(enc_mode)


def set_dec_mode(dec_mode: str | None = "AES-GCM") -> None:
    """Only AES-GCM is supported."""
    if dec_mode is not None:
        _check_mode(dec_mode)


def _check_mode(mode: object) -> None:
    if callable(mode) or mode in ("AES-CBC", "SM4-CBC"):
        raise unsupported(f"the encryption mode {mode!r:.60}")
    if mode != "AES-GCM":
        raise ValueError(f"the encryption mode must be 'AES-GCM'; got {mode!r:.60}")


def _refuse_encrypting() -> None:
    if _key is not None:
        raise unsupported("Writing encrypted MindRecord files (to write plain ones, call set_enc_key(None))")
