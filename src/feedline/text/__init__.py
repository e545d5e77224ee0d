"""Turning text into ids."""

from feedline.text._tokenize import Tokenize
from feedline.text._vocabulary import Vocabulary

__all__ = ["Tokenize", "Vocabulary"]
