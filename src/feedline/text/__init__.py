"""Turning text into ids."""

from feedline.text._vocabulary import Vocabulary

__all__ = ["Vocabulary"]
