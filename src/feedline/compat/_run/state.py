"""Whether this process runs under `install()`. Child processes learn it from the environment."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

VARIABLE = "FEEDLINE_RUN"
"""startup/sitecustomize.py reads it too."""


class Run(NamedTuple):
    log: str
    """The file to which every process adds its lines of the report."""
    owner: int
    """The id of the process that prints the report."""
    strict: bool
    active: bool


current = Run(**json.loads(os.environ[VARIABLE])) if VARIABLE in os.environ else None


def active() -> bool:
    """The frameworks' functions stay wrapped after `uninstall()`, so each wrapper asks this first."""
    return current is not None and current.active


def update(run: Run) -> None:
    global current
    current, os.environ[VARIABLE] = run, json.dumps(run._asdict())
