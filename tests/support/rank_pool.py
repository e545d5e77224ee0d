"""Processes that are the ranks of one `torch.distributed` job, and run what a test sends them."""

import contextlib
import datetime
import gc
import multiprocessing
import os
import traceback
import warnings

import cloudpickle

import feedline as fl

RANKS = 4
_groups = {}


def group(world):
    """The first `world` ranks."""
    return _groups[world]


def _serve(rank, address, connection):
    import torch.distributed

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    warnings.simplefilter("ignore")
    timeout = datetime.timedelta(seconds=30)
    torch.distributed.init_process_group("gloo", init_method=address, rank=rank, world_size=RANKS, timeout=timeout)
    _groups.update({world: torch.distributed.new_group(list(range(world))) for world in range(1, RANKS + 1)})
    while job := connection.recv_bytes():
        try:
            result = cloudpickle.loads(job)(rank)
        except fl.FeedlineError as error:
            # Without its frames, so that a DataLoader in them is shut down now and not during a later job.
            result = type(error)(str(error))
        except Exception:
            result = AssertionError(traceback.format_exc())
        if isinstance(result, Exception):
            gc.collect()
        connection.send(result)


class RankPool:
    def __init__(self, address):
        context = multiprocessing.get_context("spawn")
        self._pipes = [context.Pipe() for _ in range(RANKS)]
        self._processes = [
            context.Process(target=_serve, args=(rank, address, pipe[1])) for rank, pipe in enumerate(self._pipes)
        ]
        for process in self._processes:
            process.start()

    def outcomes(self, world, job):
        """What `job(rank)` returns on each of the first ranks, or the error that feedline raised there."""
        for pipe, _ in self._pipes[:world]:
            pipe.send_bytes(cloudpickle.dumps(job))
        results = [pipe.recv() for pipe, _ in self._pipes[:world]]
        for result in results:
            if isinstance(result, AssertionError):
                raise result
        return results

    def run(self, world, job):
        results = self.outcomes(world, job)
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()


@contextlib.contextmanager
def ranks():
    """Only for a module that `isolation` runs, where no other program can have the port."""
    with contextlib.closing(RankPool("tcp://127.0.0.1:29500")) as pool:
        yield pool
