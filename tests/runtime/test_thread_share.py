"""How many threads a process takes, of a host with 192 cores that stand-ins describe."""

import os
import subprocess
import sys

import pytest

import feedline as fl
from feedline import _settings
from feedline._settings import settings

V2 = "30 24 0:26 {top} /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = "37 36 0:33 {top} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"


@pytest.fixture
def threads(tmp_path, monkeypatch):
    def count(mask=192, files=None, **environment):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(_settings, "_ROOT", tmp_path)
            patch.setattr(os, "cpu_count", lambda: 192)
            patch.setattr(os, "sched_getaffinity", lambda pid: set(range(mask)), raising=False)
            patch.setattr(os, "environ", {name: str(value) for name, value in environment.items()})
            return settings.threads

    return count


def cgroup(mount, membership, files, top="/"):
    own = {"proc/self/mountinfo": mount.format(top=top), "proc/self/cgroup": membership}
    return own | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, 192),
        ({"LOCAL_WORLD_SIZE": 8, "WORLD_SIZE": 64}, 24),
        ({"LOCAL_WORLD_SIZE": 1, "WORLD_SIZE": 64}, 192),
        ({"LOCAL_WORLD_SIZE": 500}, 1),
        ({"LOCAL_WORLD_SIZE": "many"}, 192),
        ({"LOCAL_WORLD_SIZE": 8, "FEEDLINE_THREADS": 50}, 50),
        ({"LOCAL_SIZE": 8}, 24),
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": 8}, 24),
        ({"MPI_LOCALNRANKS": 8}, 24),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),4", "SLURM_NODEID": 1}, 24),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2),4", "SLURM_NODEID": 2}, 48),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "LOCAL_WORLD_SIZE": 8}, 24),
        ({"SLURM_STEP_TASKS_PER_NODE": "1(x2)", "SLURM_STEP_NUM_NODES": 2, "WORLD_SIZE": 16}, 24),
        ({"SLURM_NTASKS_PER_NODE": 8, "SLURM_LOCALID": 3}, 24),
        ({"SLURM_NTASKS_PER_NODE": 8, "SLURM_LOCALID": 0, "ENVIRONMENT": "BATCH"}, 192),
        ({"WORLD_SIZE": 8, "LOCAL_RANK": 0, "MASTER_ADDR": "127.0.0.1"}, 24),
        ({"WORLD_SIZE": 8, "MASTER_ADDR": "first-host"}, 192),
    ],
)
def test_the_ranks_on_a_host_divide_it(threads, environment, expected):
    assert threads(**environment) == expected


def test_ranks_on_several_hosts_are_counted_by_the_gpus(threads):
    devices = {f"dev/nvidia{name}": "" for name in (0, 1, 2, 3, "ctl")}
    assert threads(files=devices, WORLD_SIZE=16, LOCAL_RANK=0, MASTER_ADDR="first-host") == 48


def test_cores_that_a_launcher_has_bound_are_not_divided_again(threads):
    assert threads(mask=24, OMPI_COMM_WORLD_LOCAL_SIZE=8) == 24
    assert threads(mask=4, SLURM_STEP_TASKS_PER_NODE=8, SLURM_CPUS_ON_NODE=32) == 4
    assert threads(mask=96, LOCAL_WORLD_SIZE=8) == 24  # Four ranks to a socket.


def test_cores_that_the_whole_job_shares_are_divided(threads):
    assert threads(mask=32, files=cgroup(V2, "0::/\n", {"cpuset.cpus.effective": "0-15,16,17-31\n"}), LOCAL_SIZE=4) == 8
    assert threads(mask=16, LOCAL_WORLD_SIZE=4, SLURM_CPUS_ON_NODE=16) == 4


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        (cgroup(V2, "0::/\n", {"cpu.max": "max 100000\n"}), 192),
        (cgroup(V2, "0::/\n", {"cpu.max": "nonsense\n"}), 192),
        (cgroup(V2, "0::/\n", {"cpu.max": "50000 100000\n"}), 1),
        (cgroup(V2, "0::/a/b/c\n", {"a/cpu.max": "750000 100000\n", "a/b/cpu.max": "1600000 100000\n"}), 8),
        (cgroup(V2, "0::/pod/a\n", {"a/cpu.max": "800000 100000\n"}, top="/pod"), 8),
        *(
            (
                cgroup(
                    V1,
                    "4:memory:/other\n2:cpu,cpuacct:/docker/a\n",
                    {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
                    top="/docker/a",
                ),
                cores,
            )
            for quota, cores in [("800000\n", 8), ("-1\n", 192)]
        ),
    ],
)
def test_a_quota_limits_all_the_ranks_together(threads, files, cores):
    assert threads(files=files) == cores
    assert threads(LOCAL_WORLD_SIZE=4) == max(1, cores // 4)


def test_the_workers_of_map_divide_the_share(monkeypatch):
    def count(row):
        from feedline._settings import settings

        return {"threads": settings.threads}

    monkeypatch.delenv("FEEDLINE_THREADS", raising=False)
    ds = fl.range(1).map(count, workers=2, processes=True)
    assert [row["threads"] for row in ds] == [max(1, settings.threads // 2)]
    monkeypatch.setenv("FEEDLINE_THREADS", "7")
    assert [row["threads"] for row in ds] == [7]


def test_spawned_ranks_and_their_loaders_workers_divide_the_host(tmp_path):
    pytest.importorskip("torch")
    program = """if True:
        import os, pathlib, sys, torch, feedline as fl
        from feedline import _settings
        os.sched_getaffinity, _settings._ROOT = lambda pid: set(range(192)), pathlib.Path(sys.argv[1])

        def main(rank):
            torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}/store", rank=rank, world_size=2)
            ds = fl.range(1).map(lambda row: {"threads": _settings.settings.threads})
            loader = torch.utils.data.DataLoader(ds, None, sampler=[0], num_workers=3, multiprocessing_context="fork")
            assert [int(row["threads"]) for rows in (ds, loader) for row in rows] == [96, 32]
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()

        torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
    """
    environment = {name: value for name, value in os.environ.items() if name != "FEEDLINE_THREADS"}
    subprocess.run([sys.executable, "-c", program, tmp_path], env=environment, check=True)
