"""The engine's tuning. Only the sizes of windows and spans change what a pipeline gives; tests vary the rest."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_ROOT = Path("/")
# As set by torchrun and Accelerate, DeepSpeed, Horovod, Open MPI, MPICH and Intel MPI, MVAPICH, and Cray's PALS.
_LOCAL_SIZES = (
    "LOCAL_WORLD_SIZE",
    "LOCAL_SIZE",
    "HOROVOD_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
)


@dataclass
class Settings:
    block_bytes: int = 8 << 20
    block_rows: int | None = None
    """Overrides `block_bytes`."""
    ahead_bytes: int = 32 << 20
    """What may wait in a prefetch queue, or in the queue of each compressed file that is read ahead."""
    window_bytes: int = 128 << 20
    """The rows that `shuffle` mixes at once where it cannot seek. Seeded orders depend on it."""
    span_bytes: int = 1 << 20
    """The content between two access points of a large compressed file. Seeded orders depend on it."""
    remote_block_bytes: int = 8 << 20
    """What one request to an object store asks for."""
    optimize: bool = True

    @property
    def cache_bytes(self) -> int:
        """The disk that cached blocks of remote objects may take."""
        chosen = os.environ.get("FEEDLINE_CACHE_GB") or "20"
        if not chosen.replace(".", "", 1).isdecimal():
            raise ValueError(f"FEEDLINE_CACHE_GB must be a number of gigabytes, such as 100; got {chosen!r}")
        return int(float(chosen) * 1e9)

    @property
    def threads(self) -> int:
        """This process's share of the machine. Ranks and workers appear after import, so it is found anew each time."""
        return _chosen_threads() or max(1, _cores_of_rank() // _loader_workers())

    @property
    def shares_machine(self) -> bool:
        """Whether other ranks or workers are known to run beside this process."""
        return _ranks_on_host() * _loader_workers() > 1

    @property
    def undivided_threads(self) -> int:
        """For a default that decides the order of rows, which must not change with the ranks or workers."""
        return _chosen_threads() or len(_affinity())


settings = Settings()


def _chosen_threads() -> int:
    chosen = os.environ.get("FEEDLINE_THREADS")
    if chosen and (not chosen.isdecimal() or int(chosen) < 1):
        raise ValueError(f"FEEDLINE_THREADS must be a whole number of at least 1; got {chosen!r}")
    return int(chosen or 0)


def _affinity() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _cores_of_rank() -> int:
    mask, ranks = _affinity(), _ranks_on_host()
    quota, cpuset = _cgroup_limits(_ROOT)
    shared = len(mask)
    if ranks > 1:
        # Ranks divide the job's cores and not the mask, which a launcher may have cut to this rank's share already.
        job = len(cpuset) if mask <= cpuset else os.cpu_count() or 1
        shared = max(shared, min(job, _number("SLURM_CPUS_ON_NODE") or job))
    return min(len(mask), min(shared, quota or shared) // ranks)


def _loader_workers() -> int:
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return int(worker.num_workers) if ask and (worker := ask()) else 1


def _ranks_on_host() -> int:
    told, tasks = max(map(_number, _LOCAL_SIZES)), _slurm_tasks()
    if told or tasks > 1:
        return max(told, tasks)
    # Lightning and torch.multiprocessing.spawn tell only the size of the world.
    world = _number("WORLD_SIZE")
    distributed = sys.modules.get("torch.distributed")
    if distributed and hasattr(distributed, "get_world_size") and distributed.is_initialized():
        world = distributed.get_world_size()
    if world <= 1:
        return 1
    if hosts := _number("SLURM_STEP_NUM_NODES"):
        return math.ceil(world / hosts)
    address = os.environ.get("MASTER_ADDR")
    if address in ("localhost", "::1") or (address or "").startswith("127."):
        return world
    # There may be other hosts, and then one rank for each GPU is the custom.
    return min(world, _gpus(_ROOT) or (_number("LOCAL_RANK") + 1 if address else world))


def _slurm_tasks() -> int:
    """Those that srun started on this host. A batch script is one process, however many tasks it has reserved."""
    counts = os.environ.get("SLURM_STEP_TASKS_PER_NODE")
    if not counts:
        is_task = "SLURM_LOCALID" in os.environ and os.environ.get("ENVIRONMENT") != "BATCH"
        return _number("SLURM_NTASKS_PER_NODE") if is_task else 0
    host = _number("SLURM_NODEID")
    for tasks, hosts in re.findall(r"(\d+)(?:\(x(\d+)\))?", counts):  # As in "8(x2),4".
        if (host := host - int(hosts or 1)) < 0:
            return int(tasks)
    return 0


def _number(variable: str) -> int:
    """0 if it is missing or malformed: other programs' variables are only hints."""
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


@functools.cache
def _gpus(root: Path) -> int:
    # Asking CUDA could initialise it, which breaks it for forked workers.
    return len(list(root.glob("dev/nvidia[0-9]*")))


@functools.cache
def _cgroup_limits(root: Path) -> tuple[int, frozenset[int]]:
    """The tightest CPU quota in cores (0 if none), and the cpuset. loky's `cpu_count` sees only the top cgroup."""
    quotas, cpusets = [], []
    for folder in _cgroups(root):
        with contextlib.suppress(ValueError):  # No such files, or a quota of "max".
            limit = _read(folder / "cpu.max").split() or [
                _read(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period")
            ]
            quota, period = map(int, limit)
            if quota > 0 and period > 0:
                quotas.append(math.ceil(quota / period))
        listed = _read(folder / "cpuset.cpus.effective") or _read(folder / "cpuset.effective_cpus")
        if spans := re.findall(r"(\d+)(?:-(\d+))?", listed):
            cpusets.append(frozenset(cpu for low, high in spans for cpu in range(int(low), int(high or low) + 1)))
    return min(quotas, default=0), min(cpusets, key=len, default=frozenset())


def _cgroups(root: Path) -> Iterator[Path]:
    """The folders of this process's cgroups that concern CPUs, of version 1 or 2, and those above them."""
    mounts = re.findall(r"(?m)^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) \S+ (\S+)$", _read(root / "proc/self/mountinfo"))
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):(.*)$", _read(root / "proc/self/cgroup")):
        wanted = {"cpu", "cpuset"} & set(controllers.split(","))
        for top, mounted_at, kind, options in mounts:
            if wanted & set(options.split(",")) if controllers else kind == "cgroup2":
                # A container may have only its own part of the tree mounted.
                below = Path(path).relative_to(top) if Path(path).is_relative_to(top) else Path()
                yield from (root / mounted_at.lstrip("/") / part for part in (below, *below.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
