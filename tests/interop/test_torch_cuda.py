"""`to_torch(device="cuda")` and `pin_memory`, on a real GPU."""

import itertools
import json

import numpy as np
import pytest

import feedline as fl

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def keep_busy():
    """Queues some milliseconds of work on the current stream, so that what follows runs long after its launch."""
    square = torch.ones(4096, 4096, device="cuda")
    square @ square


def parts(value):
    return [value.values, value.offsets] if isinstance(value, fl.Ragged) else [value]


def check(batches, wanted):
    assert len(batches) == len(wanted)
    for batch, arrays in zip(batches, wanted):
        assert list(batch) == list(arrays)
        for name, value in arrays.items():
            for tensor, array in zip(parts(batch[name]), parts(value), strict=True):
                np.testing.assert_array_equal(tensor.cpu().numpy(), array, strict=True)


def columns(rows, width):
    rng = np.random.default_rng(0)
    arrays = {kind: rng.integers(0, 100, (rows, 3)).astype(kind) for kind in ("bool", "uint8", "float16", "complex64")}
    arrays |= {f"id{number}": rng.integers(0, 1 << 60, rows) for number in range(5)}
    arrays["history"] = [rng.integers(0, 1000, size) for size in rng.integers(0, 3, rows)]
    return fl.from_arrays(arrays | {"wide": rng.random((rows, width), np.float32), "empty": np.empty((rows, 0))})


@pytest.mark.parametrize("side_stream", [False, True])
@pytest.mark.parametrize("width", [8, 1 << 16])
@pytest.mark.parametrize("device", ["cuda", None])
def test_a_batch_keeps_its_values_until_a_busy_gpu_has_read_it(device, width, side_stream):
    ds, copies = columns(400, width).shuffle(seed=0).batch(6, ragged="history"), []

    with torch.cuda.stream(torch.cuda.Stream() if side_stream else None):
        for batch in ds.epoch(0).to_torch(device, pin_memory=True):
            assert all(part.is_cuda if device else part.is_pinned() for part in parts(batch["id0"]))
            keep_busy()
            copies.append({name: value.to("cuda", non_blocking=True, copy=True) for name, value in batch.items()})
    torch.cuda.synchronize()
    check(copies, list(ds.epoch(0)))


def test_a_state_leaves_out_the_batches_that_were_copied_ahead(our_threads):
    ds = columns(100, 8).shuffle(seed=0).batch(6, ragged="history")
    first, second = ds.to_torch("cuda"), ds.to_torch("cuda")
    seen = list(itertools.islice(first, 5))
    assert not our_threads()
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    check([*seen, *second], list(ds.epoch(0)))
    check(list(second), list(ds.epoch(1)))


def test_later_epochs_reuse_the_gpu_memory_of_the_first():
    batches = fl.from_arrays({"x": np.ones((2, 1 << 22), np.float32)}).batch(2).to_torch("cuda")
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    for _ in range(12):
        assert [batch["x"].max().item() for batch in batches] == [1]
    assert torch.cuda.memory_reserved() - before <= 3 * (32 << 20)


def test_a_column_can_be_changed_while_autograd_holds_another():
    (batch,) = fl.from_arrays({name: np.ones(4, np.float32) for name in "abcd"}).batch(4).to_torch("cuda")
    weight = torch.ones((), device="cuda", requires_grad=True)
    loss = (weight * batch["a"]).sum()
    batch["b"].add_(1)
    loss.backward()
    assert weight.grad == 4 and batch["b"].untyped_storage().nbytes() == 16


def test_rows_and_unsigned_or_big_endian_columns_arrive():
    arrays = {
        f"{kind}{number}": np.arange(5, dtype=kind) + number for kind in (">i4", "u2", "u8") for number in range(3)
    }
    for ds in fl.from_arrays(arrays), fl.from_arrays(arrays).batch(2):
        check(list(ds.to_torch("cuda")), [{k: v.numpy() for k, v in row.items()} for row in ds.to_torch()])


def test_a_graph_is_captured_while_batches_are_copied():
    batches = iter(columns(400, 1 << 14).batch(6, ragged="history").to_torch("cuda"))
    given, graph = next(batches)["id0"], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        doubled = given * 2
    for batch in itertools.islice(batches, 20):
        given.copy_(batch["id0"])
        graph.replay()
        assert doubled.equal(batch["id0"] * 2)
