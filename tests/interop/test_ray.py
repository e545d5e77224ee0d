"""`to_ray()` and `--ray`, on a cluster of two nodes on loopback."""

import glob
import importlib.util
import json
import os
import signal
import subprocess
import tempfile
import time

import numpy as np
import pytest

import feedline as fl
from feedline._cli import main
from tests.support import doc_samples, isolation, sidecar_data
from tests.support.command import COMMAND

if importlib.util.find_spec("ray") is None:
    pytest.skip("Ray is not installed", allow_module_level=True)

ROWS = 101
SCHEMA = {"id": "int64", "image": "float32[2,3]", "pair": "int64[2]", "ids": "int64[?]", "name": "str", "blob": "bytes"}


def row(i):
    image = np.full((2, 3), i / 2, np.float32)
    return {"id": i, "image": image, "pair": [i, -i], "ids": np.arange(i % 4), "name": f"第{i}", "blob": b"\xff\0" * i}


def plain(rows):
    def value(each):
        return each.tolist() if isinstance(each, np.ndarray | np.generic) else each

    return [{name: value(each) for name, each in row.items()} for row in rows]


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        # Ray then takes 127.0.0.1 for its address, and does not look for another.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("FEEDLINE_CACHE", os.path.join(folder, "cache"))
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            node = {"num_cpus": 1, "object_store_memory": 80 << 20, "node_ip_address": "127.0.0.1"}
            cluster.add_node(include_dashboard=False, **node)
            cluster.add_node(**node)
            ray.init(cluster.address)
            patch.setattr(ray.data.DataContext.get_current(), "read_op_min_num_blocks", 9)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("data"), fl.from_source([row(i) for i in range(ROWS)])
    rows.write_tfrecord(folder / "plain", shards=5)
    rows.write_tfrecord(folder / "gzip", shards=3, compression="gzip")
    rows.write_mindrecord(folder / "mind", shards=2, schema=SCHEMA)
    return folder


def test_both_formats_come_in_order_with_tensors_and_ragged_columns(cluster, data):
    sources = [fl.read_tfrecord(data / name, SCHEMA) for name in ("plain-*", "gzip-*")]
    rows = fl.concat([*sources, fl.read_mindrecord(data / "mind0")]).to_ray().materialize()
    assert plain(rows.take_all()) == plain(map(row, range(ROWS))) * 3
    batch = rows.take_batch(60)
    assert (batch["image"].shape, batch["image"].dtype, batch["pair"].shape) == ((60, 2, 3), np.float32, (60, 2))
    assert [each.tolist() for each in batch["ids"]] == [list(range(i % 4)) for i in range(60)]


def test_a_shuffle_is_the_next_epoch_and_arrays_may_vary(cluster, data):
    def build():
        rows = fl.read_mindrecord(data / "mind0", ["id"]).shuffle(seed=3).filter(lambda row: row["id"] % 7)
        return rows.map(lambda row: {**row, "grid": np.ones((row["id"] % 3 + 1, row["id"] % 2 + 1), np.uint8)})

    rows = build()
    list(rows)
    assert plain(rows.to_ray().take_all()) == plain(build().epoch(1))


def test_a_shuffle_of_compressed_files_is_cut_into_tasks(cluster, data):
    rows = fl.read_tfrecord(data / "gzip-*", SCHEMA).select("id").shuffle(seed=0).epoch(2)
    assert plain(rows.to_ray().take_all()) == plain(rows)


def test_big_endian_arrays_and_nested_values_are_kept(cluster):
    def make(row):
        grid = np.full((1 + row["id"], 2), 3, ">f4")
        return {"same": np.ones((2, 2), ">i4"), "grid": grid, "chat": [{"role": "user"}]}

    rows = fl.range(2).map(make).to_ray().take_all()
    assert [(each["same"].tolist(), each["grid"].tolist(), list(each["chat"])) for each in rows] == [
        ([[1, 1]] * 2, [[3, 3]] * n, [{"role": "user"}]) for n in (1, 2)
    ]


def test_damage_is_raised_by_name(cluster, data, tmp_path):
    (tmp_path / "cut").write_bytes((data / "plain-00000-of-00005").read_bytes()[:-3])
    with pytest.raises(fl.CorruptRecordError, match="cut: record 20"):
        fl.read_tfrecord(tmp_path / "cut").to_ray().count()


def test_what_cannot_be_cut_is_refused(data):
    gzip = fl.read_tfrecord(data / "gzip-*", SCHEMA)
    for rows, reason in [
        (gzip.skip(1), r"skip.* after read_tfrecord.*cannot be cut"),
        (fl.range(9).filter(bool).take(3), r"take.* after filter.*cannot be cut"),
        (fl.from_source(lambda: iter([{"a": 1}])), "from start to end"),
        (gzip.batch(2), "iter_batches"),
        (gzip.repeat(), "for ever"),
        (gzip.cache(), "cache"),
    ]:
        with pytest.raises(fl.FeedlineError, match=reason):
            rows.to_ray()


@pytest.fixture
def run(cluster, monkeypatch, capsys):
    """The command in this process, on its connection: a new one would take seconds to start its own workers."""

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["feedline", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    return command


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def kill_a_writing_worker(folder, command):
    """Each attempt's folder is named for its process, which is stopped first to be sure that it is still writing."""
    while command.poll() is None:
        for unfinished in glob.glob(f"{folder}/.feedline-*/*/.feedline-*.tmp"):
            worker = int(os.path.basename(os.path.dirname(unfinished)).partition("-")[0])
            os.kill(worker, signal.SIGSTOP)
            caught = os.path.exists(unfinished)
            assert not glob.glob(f"{folder}/*") or not caught
            os.kill(worker, signal.SIGKILL if caught else signal.SIGCONT)
            if caught:
                return True
        time.sleep(0.001)
    return False


def test_a_conversion_with_a_killed_worker_equals_a_local_one(run, cluster, tmp_path):
    count = 60_001
    # The NaN keeps one column of one shard out of the index, and so out of every shard's.
    score = np.append(np.ones(count - 1, np.float32), np.float32("nan"))
    source = fl.from_arrays({"id": np.arange(count), "score": score, "ids": np.arange(count * 4).reshape(-1, 4)})
    source.write_tfrecord(tmp_path / "in", shards=7, compression="gzip")
    assert run("convert", tmp_path / "in-*", tmp_path / "local/a.mindrecord", "--shards", 3).returncode == 0
    arguments = ["convert", f"{tmp_path}/in-*", f"{tmp_path}/ray/a.mindrecord", "--shards", "3", "--json"]
    with subprocess.Popen([*COMMAND, *arguments, "--ray", cluster.address], stdout=subprocess.PIPE) as command:
        assert kill_a_writing_worker(tmp_path / "ray", command)
        assert json.loads(command.communicate()[0])["rows"] == count
    assert sorted(os.listdir(tmp_path / "ray")) == sorted(os.listdir(tmp_path / "local"))
    for name in os.listdir(tmp_path / "local"):
        assert subprocess.call(["cmp", tmp_path / "local" / name, tmp_path / "ray" / name]) == 0
    (batch,) = fl.read_mindrecord(tmp_path / "ray/a.mindrecord1").batch(count)
    assert batch["id"].tolist() == list(range(count))


def test_a_shuffled_conversion_replaces_old_shards(run, cluster, data, tmp_path):
    fl.range(2).write_tfrecord(tmp_path / "ray/a.tfrecord", shards=2)
    for name, more in ("local", []), ("ray", ["--ray", cluster.address]):
        options = ["--shards", 4, "--shuffle", "--seed", 1, "--overwrite", *more]
        done = run("convert", data / "gzip-*", tmp_path / name / "a.tfrecord", *options)
        assert (done.returncode, done.stderr) == (0, "")
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")


def test_parquet_shards_share_a_column_that_one_lacks(run, cluster, tmp_path):
    import pyarrow.parquet as pq

    (tmp_path / "in.jsonl").write_text('{"a": 1, "b": "x"}\n{"a": 2}\n{"a": 3}\n')
    done = run("convert", tmp_path / "in.jsonl", tmp_path / "out/a.parquet", "--shards", 2, "--ray", cluster.address)
    assert done.returncode == 0, done.stderr
    shards = [pq.read_table(path).to_pylist() for path in sorted((tmp_path / "out").iterdir())]
    assert shards == [[{"a": 1, "b": "x"}, {"a": 2, "b": None}], [{"a": 3, "b": None}]]


def test_a_task_that_fails_leaves_nothing(run, cluster, tmp_path):
    fl.from_source([{"a": b"fine"}] * 5 + [{"a": b"\xff"}]).write_tfrecord(tmp_path / "in")
    done = run("convert", tmp_path / "in", tmp_path / "out/a.csv", "--shards", 3, "--ray", cluster.address)
    assert done.returncode == 1
    assert done.stderr.startswith(f"feedline: {tmp_path}/in: record 5: column 'a'") and done.stderr.count("\n") == 1
    assert os.listdir(tmp_path / "out") == []


def test_verify_reports_as_it_does_here(run, cluster, data, tmp_path):
    damaged = bytearray((data / "plain-00001-of-00005").read_bytes())
    damaged[20] ^= 1
    (tmp_path / "bad").write_bytes(damaged)
    arguments = ["verify", data / "plain-*", tmp_path / "bad", "--json"]
    here, there = run(*arguments), run(*arguments, "--ray", cluster.address)
    assert (there.returncode, there.stdout) == (1, here.stdout)
    report = json.loads(there.stdout)
    assert (report["rows"], len(report["faults"])) == (ROWS + 19, 1)


def test_a_dead_address_is_an_error(run, data):
    done = run("verify", data / "plain-*", "--ray", "127.0.0.1:1")
    assert done.returncode == 1 and "cannot join a Ray cluster at 127.0.0.1:1" in done.stderr


@doc_samples.each_sample("ray")
def test_a_sample_of_the_manual_runs(sample, cluster, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    doc_samples.run(sample, tmp_path, capsys)


def test_tasks_write_the_sidecars(cluster, tmp_path, monkeypatch):
    files = fl.range(ROWS).write_tfrecord(tmp_path / "a", shards=2, compression="gzip")
    files += fl.range(5).write_tfrecord(tmp_path / "b")
    written = fl.build_index(files, ray=cluster.address)
    assert [(each["path"], each["rows"]) for each in written] == list(zip(files, [51, 50, 5]))
    assert not list(tmp_path.glob("*.idx"))
    built = sidecar_data.builds(monkeypatch)
    assert fl.read_tfrecord(files, {"id": "int64"})[-6] == {"id": ROWS - 1}
    assert not built


isolation.isolate(globals())
