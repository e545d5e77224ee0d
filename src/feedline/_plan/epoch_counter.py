"""What a random stage remembers of the passes that have gone through it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

_MOST_FOLLOWED = 4


class EpochCounter:
    """The next epoch, for each part of the rows that later stages choose."""

    def __init__(self) -> None:
        self._next: dict[Hashable, int] = {}
        self._followed: dict[Hashable, list[Callable[[], int]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_next": {part: self.get(part) for part in self._next}, "_followed": {}}

    def get(self, part: Hashable) -> int:
        return max([self._next.get(part, 0), *(upcoming() for upcoming in self._followed.get(part, ()))])

    def set(self, part: Hashable, epoch: int) -> None:
        self._next[part] = epoch
        self._followed.pop(part, None)

    def follow(self, part: Hashable, upcoming: Callable[[], int]) -> None:
        followed = self._followed.setdefault(part, [])
        followed += [upcoming] * (upcoming not in followed)
        oldest = followed.pop(0)() if len(followed) > _MOST_FOLLOWED else 0
        self._next[part] = max(self._next.get(part, 0), oldest)
