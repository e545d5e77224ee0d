"""Runs a recipe of examples/ on ranks that are forked from one process, and records what they train on."""

import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import pickle
import runpy
import signal
import sys
import tempfile
from pathlib import Path

import feedline as fl
from tests.support.paths import ROOT

EXAMPLES = ROOT / "examples"
_ports = itertools.count(29600)


@dataclasses.dataclass
class Run:
    output: str
    steps: list[list[dict]]
    """For each step, each rank's batch as arrays and lists, with its `loss`."""


def _plain(value):
    return value.numpy() if hasattr(value, "numpy") else value if isinstance(value, list) else value.tolist()


def _rank(command, environment, log, killed_after, killed_on):
    os.environ.update(environment)
    sys.argv, sys.path = command, [str(EXAMPLES), *sys.path]
    import torch
    import training_loop

    torch.set_num_threads(1)
    train, report, read_tfds, steps = training_loop.train, training_loop.report, fl.read_tfds, itertools.count()

    def recording_train(model, loss_of, *arguments, **options):
        def recording_loss(model, batch):
            if next(steps) == killed_after:
                os.kill(os.getpid(), signal.SIGKILL)
            loss = loss_of(model, batch)
            pickle.dump({name: _plain(value) for name, value in batch.items()} | {"loss": loss.item()}, record)
            return loss

        train(model, recording_loss, *arguments, **options)

    def fatal_report(message):
        report(message)
        if killed_on and killed_on in message:
            os.kill(os.getpid(), signal.SIGKILL)

    training_loop.train, training_loop.report = recording_train, fatal_report
    # Nothing else tells which images a mixed batch was made from.
    fl.read_tfds = lambda *arguments, columns: read_tfds(*arguments, columns=[*columns, "id"])
    with open(log, "wb", buffering=0) as record, open(f"{log}.txt", "w") as output, contextlib.redirect_stdout(output):
        runpy.run_path(command[0], run_name="__main__")


def _recorded(log):
    with open(log, "rb") as file:
        while file.peek(1):
            yield pickle.load(file)


def run(recipe, world, *arguments, killed_after=None, killed_on=None):
    """The ranks are killed after a number of steps, or on printing a text.

    Only for a module that `isolation` runs, where no other program can have the port.
    """
    context = multiprocessing.get_context("forkserver")
    # An optimizer imports the second, which takes as long as the first.
    context.set_forkserver_preload(["torch", "torch._dynamo", "pyarrow.parquet", "feedline"])
    command = [str(EXAMPLES / f"{recipe}.py"), *map(str, arguments)]
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(next(_ports)), "GLOO_SOCKET_IFNAME": "lo"}
    with tempfile.TemporaryDirectory() as folder:
        logs, ranks = [Path(folder, str(rank)) for rank in range(world)], []
        try:
            for rank, log in enumerate(logs):
                environment = job | {"RANK": str(rank), "WORLD_SIZE": str(world)} if world > 1 else {}
                ranks.append(context.Process(target=_rank, args=(command, environment, log, killed_after, killed_on)))
                ranks[-1].start()
            for process in ranks:
                process.join()
        finally:
            for process in ranks:
                process.kill()
        statuses, steps = {process.exitcode for process in ranks}, [list(_recorded(log)) for log in logs]
        if killed_after is killed_on is None:
            assert statuses == {0} and len(set(map(len, steps))) == 1
        else:
            # A rank may fail on losing another, just before its own kill.
            assert -signal.SIGKILL in statuses
        return Run(Path(f"{logs[0]}.txt").read_text(), list(map(list, zip(*steps))))
