"""`to_torch`, under DataLoader workers and across ranks."""

import contextlib
import itertools
import json
import multiprocessing
import pickle
import subprocess
import sys
import threading
import types
from unittest import mock

import numpy as np
import pytest

import feedline as fl

torch = pytest.importorskip("torch")
DataLoader = torch.utils.data.DataLoader
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def ids(batches):
    return [number for batch in batches for number in batch["id"].reshape(-1).tolist()]


def test_tensors_keep_types_and_share_their_arrays_memory():
    arrays = {"x": np.ones((4, 3), np.float16), "big": np.arange(4, dtype=">i4"), "s": list("abcd")}
    batch = next(iter(fl.from_arrays(arrays).batch(2).to_torch()))
    assert (batch["x"].dtype, batch["x"].shape) == (torch.float16, (2, 3))
    assert (batch["big"].tolist(), batch["s"]) == ([0, 1], ["a", "b"])
    # Memory that PyTorch allocated itself could be resized.
    assert not batch["x"].untyped_storage().resizable()
    assert next(iter(fl.range(1).to_torch()))["id"].shape == ()


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 4},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 2, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
)
def test_workers_give_each_row_once_in_the_order_of_each_epoch(tmp_path, options):
    ds = fl.read_tfrecord(fl.range(100).write_tfrecord(tmp_path / "rows"), {"id": "int64"}).shuffle().batch(8)
    ds = ds.map(lambda batch: batch)
    loader = DataLoader(ds.to_torch(), batch_size=None, **options)
    assert len(loader) == 13
    for epoch in range(3):
        torch.manual_seed(0)
        assert ids(loader) == ids(ds.epoch(epoch))


def test_four_workers_over_100_rows_that_cannot_seek_give_100_rows():
    ds = fl.from_source(lambda: ({"id": number} for number in range(100))).shuffle(buffer=10)
    assert sorted(ids(DataLoader(ds.to_torch(), batch_size=7, num_workers=4))) == list(range(100))


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_resumes_and_later_epochs_follow(device, workers, our_threads):
    ds = fl.range(50).shuffle(seed=1).batch(5)
    first, second = ds.to_torch(device), ds.to_torch()
    ids(first)
    seen = ids(itertools.islice(first, 3))
    assert not our_threads()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    second.set_epoch(1)
    loader = DataLoader(second, batch_size=None, num_workers=workers)
    assert seen + ids(loader) == ids(ds.epoch(1))
    assert ids(loader) == ids(ds.epoch(2))


def test_what_workers_cannot_do_is_refused_with_a_hint():
    rows = fl.range(9).to_torch()
    ids(DataLoader(rows, num_workers=1))
    with pytest.raises(fl.FeedlineError, match="num_workers=0"):
        rows.state_dict()
    with pytest.raises(fl.FeedlineError, match="num_workers=0"):
        ids(DataLoader(fl.range(9).to_torch("cpu"), num_workers=1))


def test_a_stateful_loader_resumes_its_workers():
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    ds = fl.range(60).shuffle(seed=1).batch(5)
    first, second = (stateful(ds.to_torch(), batch_size=None, num_workers=2) for _ in range(2))
    ids(first)
    seen = ids(itertools.islice(first, 5))
    second.load_state_dict(first.state_dict())
    assert seen + ids(second) == ids(ds.epoch(1))
    assert ids(second) == ids(ds.epoch(2))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("rows", [30, 31])
def test_a_stateful_loader_saved_at_the_end_resumes_with_the_next_epoch(workers, rows):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    ds = fl.range(rows).shuffle(seed=1).batch(6)

    def loader(state=None):
        made = stateful(ds.to_torch(), batch_size=None, num_workers=workers, persistent_workers=workers and rows == 30)
        made.load_state_dict(state or {})
        return made

    first = loader()
    at_last_batch = [first.state_dict() for _ in first][-1]
    for state in at_last_batch, first.state_dict():
        second = loader(state)
        assert [ids(second), ids(second)] == [ids(ds.epoch(1)), ids(ds.epoch(2))]
    second = loader(at_last_batch)
    seen = ids(itertools.islice(second, 3))
    assert seen + ids(loader(second.state_dict())) == ids(ds.epoch(1))
    second = loader(at_last_batch)
    second.dataset.set_epoch(0)
    assert [ids(second), ids(second)] == [[], ids(ds.epoch(1))]


@pytest.mark.parametrize("device", [None, "cpu"])
def test_going_on_after_ctrl_c_at_any_line_loses_and_repeats_nothing(device):
    ds = fl.range(12).shuffle(seed=0).batch(4)
    lines = itertools.count()

    def interrupt(frame, event, argument):
        # A signal cannot come between a function's last line and its return.
        if "_interop" in frame.f_code.co_filename and event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return interrupt

    for line in itertools.count():
        batches, lines = iter(ds.epoch(0).to_torch(device)), itertools.count()
        seen = [next(batches)]
        sys.settrace(interrupt)
        try:
            seen.append(next(batches))
            break
        except KeyboardInterrupt:
            sys.settrace(None)
            assert ids([*seen, *batches]) == ids(ds.epoch(0)), line
        finally:
            sys.settrace(None)
    assert line > 3


def test_ctrl_c_as_a_pass_begins_does_not_skip_its_epoch(monkeypatch):
    ds = fl.range(12).shuffle(seed=0).batch(4)
    batches = iter(ds.to_torch())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("feedline._interop.torch.iterator.RankIterator", mock.Mock(side_effect=KeyboardInterrupt))
        next(batches)
    assert ids(batches) == ids(ds.epoch(0))


@pytest.mark.parametrize(("device", "index"), [("cuda", 3), ("cuda:1", 1), (None, 3)])
def test_the_copying_thread_sets_its_device(monkeypatch, device, index):
    """With a stand-in for CUDA, in which as in the real one each thread starts on device 0."""
    current, copies = {threading.get_ident(): 3}, set()

    def note(tensor, target=None, **options):
        copies.add((threading.current_thread().name, current.get(threading.get_ident(), 0)))
        assert target in (None, torch.device("cuda", index))
        return tensor

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current.get(threading.get_ident(), 0))
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: current.update({threading.get_ident(): index}))
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    for owner, name in (torch.cuda, "current_stream"), (torch.Tensor, "record_stream"):
        monkeypatch.setattr(owner, name, mock.Mock())
    monkeypatch.setattr("feedline._interop.torch.tensors._copy_stream", mock.Mock())
    monkeypatch.setattr(torch.Tensor, "pin_memory", note)
    monkeypatch.setattr(torch.Tensor, "to", note)
    assert ids(fl.range(20).batch(4).to_torch(device, pin_memory=True)) == list(range(20))
    assert copies == {("feedline", index)}


@pytest.mark.parametrize("device", ["meta", *["cuda"] * torch.cuda.is_available()])
def test_batches_arrive_on_the_device(device):
    batches = list(fl.range(1000).batch(4).to_torch(device, pin_memory=True))
    assert len(batches) == 250 and {batch["id"].device.type for batch in batches} == {device}
    assert device == "meta" or ids(batches) == list(range(1000))


HISTORIES = [list(range(number % 4)) for number in range(10)]


def ragged_batches():
    words = [[str(item) for item in history] for history in HISTORIES]
    rows = fl.from_arrays({"h": [np.array(each, np.int32) for each in HISTORIES], "words": words, "id": range(10)})
    return rows.batch(4, ragged=["h", "words"])


def check_bags(batches, device="cpu"):
    bags, sums = torch.nn.EmbeddingBag(3, 1, mode="sum", include_last_offset=True, device=device), []
    bags.weight.data[:, 0] = torch.tensor([1, 10, 100])
    for batch in batches:
        history, words = batch["h"], batch["words"]
        assert type(batch) is dict and type(history) is type(words) is fl.Ragged
        assert (history.values.dtype, history.offsets.dtype) == (torch.int32, torch.int64)
        assert words.values == list(map(str, history.values.tolist())) and words.offsets.device.type == "cpu"
        sums += bags(history.values, history.offsets)[:, 0].tolist()
    assert sums == [sum(10**item for item in history) for history in HISTORIES]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_ragged_column_goes_to_an_embedding_bag(workers):
    check_bags(DataLoader(ragged_batches().to_torch(), batch_size=None, num_workers=workers))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_ragged_column_goes_to_a_gpu():
    check_bags(ragged_batches().to_torch("cuda"), "cuda")
    loader = DataLoader(ragged_batches().to_torch(), batch_size=None, num_workers=2, pin_memory=True)
    for batch in itertools.chain(loader, ragged_batches().to_torch(pin_memory=True)):
        assert batch["h"].values.is_pinned() and batch["h"].offsets.is_pinned()


def test_a_ragged_column_moves_as_a_tensor_does(monkeypatch):
    check_bags(ragged_batches().to_torch("cpu"))
    moved, batch = next(iter(ragged_batches().to_torch("meta"))), next(iter(ragged_batches().to_torch()))
    for history in moved["h"], batch["h"].to("meta"), ragged_batches()[0]["h"].to("meta", non_blocking=True):
        assert history.values.is_meta and history.offsets.is_meta and "4 rows" in repr(history)
    floats = batch["h"].to(torch.float16)
    assert (floats.values.dtype, floats.offsets.dtype) == (torch.float16, torch.int64)
    assert batch["words"].to("meta").tolist() == batch["words"].pin_memory().tolist()
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: "pinned")
    assert list(vars(torch.utils.data._utils.pin_memory.pin_memory(batch)["h"]).values()) == ["pinned"] * 2


def test_a_ragged_of_tensors_is_indexed_and_may_be_returned_by_a_map():
    batch = next(iter(ragged_batches().to_torch()))
    for name, rows in ("h", HISTORIES), ("words", [list(map(str, each)) for each in HISTORIES]):
        for index, wanted in (slice(2, 4), [2, 3]), ([3, 1], [3, 1]), (batch["id"] > 1, [2, 3]):
            part = batch[name][index]
            assert part.tolist() == [rows[row] for row in wanted] and part.offsets[0].equal(torch.tensor(0))
    assert batch["h"][torch.tensor(3)].tolist() == [0, 1, 2]
    (made,) = fl.range(1).map(lambda row: batch)
    assert type(made["h"].values) is type(made["words"].values) is type(made["h"].offsets) is np.ndarray


def test_what_a_worker_sends_arrives_as_it_was():
    def with_more(row):
        row.update(half=row["large"][:2].bfloat16(), turned=row["small"].T, learns=torch.ones(1, requires_grad=True))
        return row

    row = {"large": np.arange(1 << 17), "small": np.eye(2, 3), "one": True, "steps": [np.arange(2), np.arange(1)]}
    rows = fl.from_source([row | {"text": ["a"], "empty": np.empty((0, 2))}]).to_torch()
    (own,), (sent,) = (DataLoader(rows, batch_size=None, collate_fn=with_more, num_workers=count) for count in (0, 1))
    assert type(sent) is dict and list(sent) == list(own) and sent.pop("text") == own.pop("text")
    torch.testing.assert_close(sent, own, rtol=0, atol=0)
    assert sent["large"].is_shared() and not sent["small"].is_shared() and sent["small"].add_(1).sum() == 8


def test_a_pickled_copy_counts_its_own_epochs():
    rows = fl.range(30).shuffle().to_torch()
    ids(rows)
    copy = pickle.loads(pickle.dumps(rows))
    assert ids(copy) == ids(rows)


def test_a_seekable_dataset_is_a_map_style_dataset(tmp_path):
    ds = fl.read_tfrecord(fl.range(100).write_tfrecord(tmp_path / "rows", shards=3), {"id": "int64"})
    order = ids(DataLoader(ds, batch_size=16, shuffle=True, num_workers=2))
    assert sorted(order) == list(range(100)) != order


def pretend_rank(patch, rank):
    for name, answer in {"is_initialized": True, "get_rank": rank, "get_world_size": 2}.items():
        patch.setattr(torch.distributed, name, lambda answer=answer: answer)


@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_that_inherit_one_dataset_count_their_own_epochs(monkeypatch, workers):
    ds, context = fl.range(40).shuffle(seed=0), multiprocessing.get_context("fork")
    rows, results = ds.to_torch(), context.SimpleQueue()
    ids(DataLoader(rows, num_workers=workers))

    def train(rank):
        pretend_rank(monkeypatch, rank)
        results.put(ids(DataLoader(rows, num_workers=workers)))

    for rank in range(2):
        process = context.Process(target=train, args=(rank,))
        process.start()
        process.join()
        assert process.exitcode == 0 and results.get() == ids(ds.epoch(1))[rank::2]


def test_ranks_agree_on_an_order_that_was_cached_before_they_met(monkeypatch):
    shares = []
    for rank, ds in enumerate([fl.range(40).shuffle().cache() for _ in range(2)]):
        ids(ds)
        pretend_rank(monkeypatch, rank)
        shares += ids(ds.to_torch())
    assert sorted(shares) == list(range(40))


def test_the_parts_of_an_unseeded_split_stay_apart_under_ranks_and_workers(monkeypatch):
    train, test = fl.range(100).shuffle().split([50, 50])
    pretend_rank(monkeypatch, 0)
    assert not set(ids(DataLoader(train.to_torch(), num_workers=1))) & set(ids(test))


def test_a_copy_pickled_on_a_rank_gives_all_rows_elsewhere(monkeypatch):
    with monkeypatch.context() as patch:
        pretend_rank(patch, 1)
        pickled = pickle.dumps(fl.range(10).to_torch())
    assert ids(pickle.loads(pickled)) == list(range(10))


def test_workers_run_a_map_that_asked_for_processes_and_refuse_an_iterator(monkeypatch):
    rows = fl.range(10).map(dict, workers=1, processes=True).to_torch()
    seen = ids(itertools.islice(rows, 3))
    rows.load_state_dict(rows.state_dict())
    loader = DataLoader(rows, num_workers=2)
    assert seen + ids(loader) == ids(loader) == list(range(10))
    monkeypatch.setattr(torch.utils.data, "get_worker_info", lambda: types.SimpleNamespace(num_workers=2))
    with pytest.raises(fl.FeedlineError, match="pass a function"):
        ids(fl.from_source(iter([{"id": 0}])).to_torch())


RANK = """
import json, sys, torch, feedline as fl
rank = int(sys.argv[1])
rows = fl.range(101).shuffle().batch(4).to_torch()
torch.distributed.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
loader = torch.utils.data.DataLoader(rows, batch_size=None, num_workers=2)
epochs = [[n for batch in loader for n in batch["id"].tolist()] for _ in range(2)]
batches = iter(rows)
print(json.dumps([epochs, next(batches)["id"].tolist(), rows.state_dict()]))
torch.distributed.destroy_process_group()
"""


def test_ranks_share_an_unseeded_shuffle_and_one_rank_resumes_them(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    command = [sys.executable, "-c", RANK]
    ranks = [subprocess.Popen([*command, str(rank), tmp_path / "group"], stdout=subprocess.PIPE) for rank in (0, 1)]
    epochs, firsts, states = zip(*(json.loads(rank.communicate(timeout=100)[0]) for rank in ranks))
    assert [sorted(one + other) for one, other in zip(*epochs)] == [list(range(101))] * 2
    assert epochs[0][0] != epochs[0][1]
    alone = fl.range(101).shuffle().batch(4).to_torch()
    alone.load_state_dict(states[1])
    assert sorted(firsts[0] + firsts[1] + ids(alone)) == list(range(101))
