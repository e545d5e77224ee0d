"""DistributedDataParallel, Accelerate, Hugging Face Trainer and Lightning, each run for real on two ranks."""

import contextlib
import copy
import dataclasses
import importlib.util
import io
import itertools
import multiprocessing
import os
import pickle
import runpy
import subprocess
import sys
import time

import pytest

import feedline as fl
from tests.support import doc_samples, isolation

for _name in "torch", "torchdata", "accelerate", "transformers", "lightning":
    if importlib.util.find_spec(_name) is None:
        pytest.skip(f"{_name} is not installed", allow_module_level=True)

from tests.support import trainer_runs as runs  # noqa: E402
from tests.support.trainer_runs import EPOCHS, Data, one_process  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def ranks():
    with contextlib.closing(runs.TwoRanks()) as pool, pytest.MonkeyPatch.context() as patch:
        for name, value in runs.OFFLINE.items():
            patch.setenv(name, value)
        yield pool


def each(*cases):
    return pytest.mark.parametrize("data", cases, ids=str)


def rows_of(results, epoch):
    return [row for steps in results for number, ids in steps if number == epoch for row in ids]


def steps_in(results, epoch):
    return sum(number == epoch for number, _ in results[0])


def check_epochs(results, data, epochs=EPOCHS):
    """Every row once in each epoch, in a new order, and the same steps on each rank."""
    orders = [rows_of(results, epoch) for epoch in range(epochs)]
    assert [sorted(order) for order in orders] == [data.ids] * epochs
    assert len({tuple(order) for order in orders}) == epochs or data.order == "fixed"
    assert len({tuple(epoch for epoch, _ in steps) for steps in results}) == 1
    assert all(0 < len(ids) <= data.size for steps in results for _, ids in steps)


def after(results, steps):
    return [each[steps:] for each in results]


def batches(results):
    return [[ids for _, ids in steps] for steps in results]


def resume_points(whole):
    """Steps into the second epoch: its first, its last but one and its last."""
    start, length = steps_in(whole, 0), steps_in(whole, 1)
    return [(start + taken, taken) for taken in sorted({1, length - 1, length})]


@each(
    Data(batching="bare"),
    Data(batching="bare", rows=41, filtered=True, order="unseeded"),
    Data(rows=19),
    Data(rows=41, filtered=True, size=4),
    Data(batching="feedline", workers=2, order="unseeded"),
    Data(batching="feedline", rows=41, filtered=True, workers=2, persistent=True),
)
def test_ddp_reaches_the_end_of_uneven_epochs(ranks, data):
    check_epochs(ranks(runs.with_ddp, data), data)


def test_a_plain_loader_whose_batches_cannot_be_evened_out_is_refused(ranks):
    with pytest.raises(fl.FeedlineError, match=r"17 rows, in a DataLoader's batches of 2 \(ds.batch"):
        ranks(runs.with_ddp, Data())


@pytest.mark.parametrize(
    ("data", "way", "configuration"),
    [
        (Data(), "skip", {}),
        (Data(order="unseeded"), "set_epoch", {"dispatch_batches": True}),
        (Data(batching="feedline"), "register", {"dispatch_batches": False}),
        (Data(size=4), "stateful", {"split_batches": True}),
        (Data(order="fixed"), "register", {}),
        (Data(order="fixed", batching="feedline", rows=41, size=3, filtered=True, workers=2), "skip", {}),
        (Data(rows=41, filtered=True), "register", {}),
        (Data(rows=41, filtered=True, batching="feedline", order="unseeded"), "skip", {}),
        (Data(workers=2), "skip", {}),
        (Data(kind=runs.OwnArguments), "skip", {}),
        (Data(workers=2, persistent=True, rows=41, filtered=True), "stateful", {}),
        (Data(own_shard=True, rows=41, filtered=True), "register", {}),
    ],
    ids=str,
)
def test_accelerate_sees_each_row_once_and_resumes(ranks, tmp_path, data, way, configuration):
    whole = ranks(runs.with_accelerate, data, tmp_path, way=way, **configuration)
    check_epochs(whole, dataclasses.replace(data, size=2) if "split_batches" in configuration else data)
    *within, (end, length) = resume_points(whole)
    resumes = [(step, (step, 1, taken)) for step, taken in within] + [(end, (end, 2, 0)), (end, ("epoch1", 2, 0))]
    for step, resume in resumes + [(end, (end, 1, length))] * (way in ("skip", "set_epoch")):
        assert ranks(runs.with_accelerate, data, tmp_path, resume, way, **configuration) == after(whole, step), resume


def test_a_late_rank_does_not_change_the_steps(ranks):
    def run(seconds):
        loader = runs.accelerator_with().prepare(Data(rows=41, filtered=True, workers=2).loader())
        time.sleep(seconds * runs.torch.distributed.get_rank())
        return [batch["id"].tolist() for batch in loader]

    assert ranks(run, 3.5) == ranks(run, 0)


def test_accelerate_with_spawned_workers(ranks, tmp_path):
    data = Data(workers=2, spawned=True, persistent=True, order="unseeded")
    check_epochs(ranks(runs.with_accelerate, data, tmp_path), data)


@pytest.mark.parametrize("way", ["skip", "register", "stateful"])
@each(Data(rows=41), Data(rows=41, filtered=True, order="fixed"))
def test_accelerate_resumes_with_other_ranks_and_batches(ranks, tmp_path, data, way):
    whole = ranks(runs.with_accelerate, data, tmp_path, way=way)
    step = steps_in(whole, 0) + 2
    rest = one_process(runs.with_accelerate, dataclasses.replace(data, size=3), tmp_path, (step, 1, 2), way)
    assert sorted(rows_of([each[:step] for each in whole] + rest, 1)) == sorted(rows_of(rest, 2)) == data.ids


def test_accelerate_refuses_a_resume_that_would_lose_or_repeat_rows(ranks, tmp_path):
    ranks(runs.with_accelerate, Data(workers=1), tmp_path)
    with pytest.raises(fl.FeedlineError, match=r"skip_first_batches\(loader, 2\)"):
        ranks(runs.with_accelerate, Data(workers=1), tmp_path, (7, 1, 2), "nothing")
    with pytest.raises(fl.FeedlineError, match=r"batch sizes \(\[2\]\) differ"):
        ranks(runs.with_accelerate, Data(workers=1, size=3), tmp_path, (7, 1, 2))


@each(
    *(Data(order="fixed", rows=rows, size=4) for rows in (3, 16, 17, 21)),
    Data(order="fixed", batching="feedline", rows=41, filtered=True, workers=2),
    Data(order="fixed", size=1, even="pad"),
    Data(order="fixed", size=4, even="pad"),
    Data(),
)
def test_gather_for_metrics_gives_each_row_once_and_in_order(ranks, data):
    arranged = list if data.order == "fixed" else sorted
    for tensors, objects in ranks(runs.gathered_by_accelerate, data):
        assert arranged(tensors) == arranged(objects) == data.ids


@each(Data(size=1), Data(size=1, order="fixed"))
def test_accelerate_refuses_single_rows_that_do_not_divide(ranks, data):
    with pytest.raises(fl.FeedlineError, match='even="pad"'):
        ranks(lambda: next(iter(runs.accelerator_with().prepare(data.loader()))))


@pytest.mark.parametrize("dispatch", [True, False])
def test_accelerate_deals_a_dataset_that_is_inside_another(ranks, dispatch):
    def run():
        dataset = runs.torch.utils.data.ChainDataset([Data(rows=16, order="unseeded").dataset()])
        loader = runs.accelerator_with(dispatch_batches=dispatch).prepare(Data().loader(dataset))
        return [(epoch, batch["id"].tolist()) for epoch in range(EPOCHS) for batch in loader]

    check_epochs(ranks(run), Data(rows=16))


@pytest.mark.parametrize(
    ("data", "accumulated"),
    [
        (Data(), 1),
        (Data(order="unseeded", workers=2, persistent=True), 2),
        (Data(order="fixed"), 1),
        (Data(rows=41, filtered=True), 1),
        (Data(rows=41, filtered=True, workers=2), 4),
    ],
    ids=str,
)
def test_trainer_sees_each_row_once_and_resumes(ranks, tmp_path, data, accumulated):
    arguments = {
        "gradient_accumulation_steps": accumulated,
        "max_steps": 24 // accumulated + 1 if data.filtered else -1,
    }
    whole = ranks(runs.with_trainer, data, tmp_path, **arguments)
    check_epochs([[step for step in steps if step[0] < EPOCHS] for steps in whole], data)
    first, second = steps_in(whole, 0), steps_in(whole, 1)
    updates = [-(-steps // accumulated) for steps in (first, second)]
    for update, step in (1, accumulated), (updates[0] + 1, first + accumulated), (sum(updates), first + second):
        assert batches(ranks(runs.with_trainer, data, tmp_path, update, **arguments)) == batches(after(whole, step))


@each(Data(), Data(rows=41, filtered=True))
def test_trainer_refuses_to_count_steps_of_other_ranks_or_batches(ranks, tmp_path, data):
    ranks(runs.with_trainer, data, tmp_path, max_steps=3)
    with pytest.raises(fl.FeedlineError, match="had batches of 2"):
        ranks(runs.with_trainer, dataclasses.replace(data, size=3), tmp_path, 2, max_steps=3)
    with pytest.raises(fl.FeedlineError, match="another number of ranks"):
        one_process(runs.with_trainer, data, tmp_path, 2, max_steps=3)
    assert len(one_process(runs.with_trainer, data, tmp_path, 2, max_steps=3, ignore_data_skip=True)[0]) == 1


@each(
    Data(order="fixed", size=4),
    Data(order="fixed", rows=41, filtered=True, workers=2),
    Data(order="fixed", size=1, even="pad"),
    Data(size=4),
)
def test_trainer_predicts_and_evaluates_each_row_once(ranks, tmp_path, data):
    for predictions, loss in ranks(runs.predicted_by_trainer, data, tmp_path):
        assert (predictions if data.order == "fixed" else sorted(predictions)) == data.ids
        assert loss == pytest.approx(sum(data.ids) / len(data.ids))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (Data(batching="bare"), {}),
        (Data(batching="bare", rows=41, filtered=True, order="unseeded"), {}),
        (Data(), {"max_steps": 100}),
        (Data(order="unseeded"), {"reload_dataloaders_every_n_epochs": 1}),
        (Data(rows=41, filtered=True), {"reload_dataloaders_every_n_epochs": 1, "max_steps": 100}),
        (Data(batching="feedline", workers=2, persistent=True), {}),
        (Data(stateful=True), {"estimating": True}),
        (Data(kind=runs.OwnArguments), {}),
        (Data(stateful=True, batching="feedline", rows=41, filtered=True, workers=2), {}),
        (Data(batching="bare", own_shard=True, rows=41, filtered=True), {}),
    ],
    ids=str,
)
def test_lightning_sees_each_row_once_and_resumes(ranks, tmp_path, data, options):
    whole = ranks(runs.with_lightning, data, tmp_path, **options)
    check_epochs(whole, data)
    steps = [step for step, _ in resume_points(whole)]
    for step, name in [(step, f"step={step}") for step in steps] + [(steps[-1], "epoch=1")]:
        assert ranks(runs.with_lightning, data, tmp_path, name, **options) == after(whole, step), name


@pytest.mark.parametrize("interval", [1.0, 2])
@each(Data(), Data(batching="bare", rows=41, filtered=True))
def test_lightning_validates_each_row_once_and_resumes_from_there(ranks, tmp_path, data, interval):
    options = {"validation": Data(rows=9, order="fixed"), "val_check_interval": interval, "num_sanity_val_steps": 2}
    saving = {"save_on_train_epoch_end": False}
    whole, validated = zip(*ranks(runs.with_lightning, data, tmp_path, saving=saving, **options))
    check_epochs(whole, data)
    assert {tuple(sorted(one + other)) for one, other in list(zip(*validated))[1:]} == {tuple(range(9))}
    saved = sorted(int(name[5:-5]) for name in os.listdir(tmp_path) if name.startswith("step="))
    for step in saved[1:3] if interval == 2 else saved[1:2]:
        resumed, _ = zip(*ranks(runs.with_lightning, data, tmp_path, f"step={step}", **options))
        assert list(resumed) == after(whole, step), step


@pytest.mark.parametrize("options", [{}, {"max_steps": 100}], ids=str)
@each(Data(), Data(batching="bare", rows=41, filtered=True))
def test_lightning_goes_on_in_an_epoch_that_max_steps_cut_short(ranks, tmp_path, data, options):
    whole = ranks(runs.with_lightning, data, tmp_path / "whole")
    step = steps_in(whole, 0) + 2
    ranks(runs.with_lightning, data, tmp_path, max_steps=step)
    for name in "after", "epoch=1":
        assert ranks(runs.with_lightning, data, tmp_path, name, **options) == after(whole, step), name


@each(Data(rows=41), Data(rows=41, batching="bare"), Data(rows=41, filtered=True, stateful=True))
def test_lightning_resumes_with_other_ranks_and_batches(ranks, tmp_path, data):
    whole = ranks(runs.with_lightning, data, tmp_path)
    step = steps_in(whole, 0) + 4
    for run, size in (ranks, 5), (one_process, 2), (one_process, 7):
        options = {"validation": Data(rows=4)}
        rest, validated = zip(
            *run(runs.with_lightning, dataclasses.replace(data, size=size), tmp_path, f"step={step}", **options)
        )
        assert sorted(rows_of([each[:step] for each in whole] + list(rest), 1)) == sorted(rows_of(rest, 2)) == data.ids
        assert len(validated[0]) == 2


@each(Data(), Data(rows=41, filtered=True))
def test_lightning_resumes_a_run_that_was_itself_resumed(ranks, tmp_path, data):
    whole = ranks(runs.with_lightning, data, tmp_path)
    (tmp_path / "again").mkdir()
    ranks(runs.with_lightning, data, tmp_path / "again", "../step=2", saving={"every_n_train_steps": 1})
    for step in 3, steps_in(whole, 0), steps_in(whole, 0) + 1:
        assert ranks(runs.with_lightning, data, tmp_path / "again", f"step={step}") == after(whole, step), step


def test_lightning_refuses_another_batch_size_after_workers(ranks, tmp_path):
    ranks(runs.with_lightning, Data(workers=1), tmp_path, max_epochs=1)
    with pytest.raises(fl.FeedlineError, match="num_workers=0 allow"):
        ranks(runs.with_lightning, Data(workers=1, size=3), tmp_path, "step=2")


def test_lightning_cycles_a_shorter_loader_and_resumes_both(ranks, tmp_path):
    data, second = Data(rows=20), Data(rows=8, batching="bare")
    whole = ranks(runs.with_lightning, data, tmp_path, second=second)
    cycles = [[ids[2:] for _, ids in whole[0][start : start + 2]] for start in (0, 2, 5, 7)]
    assert len(set(map(str, cycles))) == 4
    for step in 6, 7, 8:
        assert ranks(runs.with_lightning, data, tmp_path, f"step={step}", second=second) == after(whole, step), step


@pytest.mark.parametrize("options", [{}, {"estimating": True}], ids=str)
@each(Data(rows=20, kind=runs.OwnIteration), Data(rows=20, kind=runs.chained))
def test_lightning_resumes_a_loader_with_no_position_only_between_epochs(ranks, tmp_path, data, options):
    whole = ranks(runs.with_lightning, data, tmp_path, **options)
    check_epochs(whole, data)
    for name in "step=10", "epoch=1":
        assert ranks(runs.with_lightning, data, tmp_path, name, **options) == after(whole, 10), name
    with pytest.raises(fl.FeedlineError, match="after 2 steps of an epoch"):
        ranks(runs.with_lightning, data, tmp_path, "step=7", **options)


def test_lightning_seeds_persistent_workers_and_ends_them(tmp_path, monkeypatch):
    import lightning

    monkeypatch.setenv("PL_SEED_WORKERS", "1")  # As seed_everything(workers=True) sets it.
    pids = set()

    class Model(lightning.LightningModule):
        def training_step(self, batch):
            pids.update(batch["pid"].tolist())
            assert batch["seeded"].all()

        def configure_optimizers(self):
            return None

    def seeded(row):
        return {"pid": os.getpid(), "seeded": runs.torch.initial_seed() != runs.torch.utils.data.get_worker_info().seed}

    loader = runs.DataLoader(fl.range(8).map(seeded).to_torch(), batch_size=2, num_workers=2, persistent_workers=True)
    trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, default_root_dir=tmp_path, barebones=True)
    trainer.fit(Model(), loader)
    assert len(pids) == 2 and not pids & {child.pid for child in multiprocessing.active_children()}


def test_lightning_resumes_under_a_strategy_that_processes_loaders_itself(tmp_path):
    import lightning

    Data().dataset()  # So that the class is defined after Lightning has been adapted.

    class Own(lightning.pytorch.strategies.SingleDeviceStrategy):
        def process_dataloader(self, dataloader):
            return dataloader

    whole = runs.with_lightning(Data(), tmp_path, strategy=Own())
    assert runs.with_lightning(Data(), tmp_path, "step=11", strategy=Own()) == whole[11:]


def test_a_loader_that_is_prepared_twice_is_dealt_once(ranks):
    def run():
        accelerator = runs.accelerator_with()
        loader = accelerator.prepare_data_loader(accelerator.prepare_data_loader(Data().loader()))
        return [(epoch, batch["id"].tolist()) for epoch in range(EPOCHS) for batch in loader]

    check_epochs(ranks(run), Data())


def test_trainer_refuses_other_workers_only_where_they_make_other_batches(ranks, tmp_path):
    whole = ranks(runs.with_trainer, Data(workers=2), tmp_path / "plain", max_steps=4)
    assert ranks(runs.with_trainer, Data(), tmp_path / "plain", 2, max_steps=4) == after(whole, 2)
    ranks(runs.with_trainer, Data(rows=41, filtered=True, workers=2), tmp_path, max_steps=3)
    with pytest.raises(fl.FeedlineError, match="had dataloader_num_workers=2"):
        ranks(runs.with_trainer, Data(rows=41, filtered=True), tmp_path, 2, max_steps=3)


@pytest.fixture(params=[1, 2])
def run(request, ranks):
    return one_process if request.param == 1 else ranks


@each(Data(), Data(rows=41, filtered=True))
def test_texts_under_accelerate_with_an_evaluation_within_the_epoch(run, data):
    held_out = dataclasses.replace(data, order="fixed", size=4)
    seen, evaluated = zip(*run(runs.texts_with_accelerate, data, held_out))
    check_epochs(seen, data)
    assert {tuple(rows) for each in evaluated for rows in each} == {tuple(held_out.ids)}


@each(Data(rows=19, workers=2), Data(rows=41, filtered=True, size=4))
def test_texts_under_fabric(run, data):
    check_epochs(run(runs.texts_with_fabric, data), data)


@each(Data(), Data(rows=41, filtered=True))
def test_texts_from_a_data_module(run, tmp_path, data):
    held_out = dataclasses.replace(data, order="fixed", size=4)
    seen, tested, predicted = zip(*run(runs.texts_with_data_module, data, held_out, tmp_path))
    check_epochs(seen, data)
    assert sorted(itertools.chain(*tested)) == sorted(itertools.chain(*predicted)) == held_out.ids


def test_texts_under_trainer_with_an_evaluation_within_the_epoch(run, tmp_path):
    check_epochs(run(runs.texts_with_trainer, Data(), Data(rows=9, order="fixed"), tmp_path), Data())


@each(Data(), Data(order="fixed"))
def test_an_accelerator_and_its_loader_can_be_copied_after_a_pass(run, data):
    def passes():
        accelerator = runs.accelerator_with()
        loader = accelerator.prepare(data.loader())
        list(loader)
        copies = [pickle.loads(pickle.dumps((accelerator, loader))), copy.deepcopy((accelerator, loader))]
        return [[one.gather(batch["id"]).tolist() for batch in rows] for one, rows in [*copies, (accelerator, loader)]]

    for pickled, copied, original in run(passes):
        assert pickled == copied == original
        assert sorted(itertools.chain(*original)) == data.ids


@pytest.mark.parametrize(("name", "reader"), [("accelerate", "data_loader"), ("pytorch_lightning", "trainer.trainer")])
@pytest.mark.parametrize("first", [True, False])
def test_a_library_that_lacks_what_is_wrapped_imports_and_is_refused(tmp_path, name, reader, first):
    (path := tmp_path / name / f"{reader.replace('.', '/')}.py").parent.mkdir(parents=True)
    path.write_text("def read(rows):\n    return list(rows)\n")
    (tmp_path / name / "__init__.py").write_text("__version__ = '0.1'\n")
    program = f"""
{f"import {name}" * first}
import pickle, pytest, feedline as fl
rows = fl.range(3).to_torch()
import {name}.{reader} as reader, {name} as library
pickle.dumps(library.__spec__)
assert reader.read([1]) == [1] and len(list(rows)) == 3
pytest.raises(fl.FeedlineError, reader.read, rows).match("{name} 0.1 would .* Install {name} ")
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@doc_samples.each_sample("trainers")
def test_a_sample_of_the_manual_runs_on_two_ranks(ranks, sample, tmp_path):
    def run():
        runs.accelerator_with()
        os.chdir(tmp_path)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path("sample.py", run_name="__main__")
        return printed.getvalue()

    (tmp_path / "sample.py").write_text(sample.code)
    assert sample.output in ranks(run)[0]


@doc_samples.each_sample("torchrun")
def test_a_sample_of_the_manual_runs_under_torchrun(sample, tmp_path):
    (tmp_path / "sample.py").write_text(sample.code)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    printed = subprocess.check_output([*torchrun, "sample.py"], cwd=tmp_path, env=os.environ | runs.OFFLINE, text=True)
    assert printed == sample.output


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("workers", [0, 1])
def test_accelerate_cuts_and_moves_ragged_batches(ranks, shuffled, workers):
    first, second = ranks(runs.ragged_with_accelerate, shuffled, workers)
    assert len(first) == len(second) and sorted(itertools.chain(*first, *second)) == list(range(17))


def test_accelerate_is_not_left_to_deal_ragged_batches():
    batches = runs.ragged_rows().batch(2, ragged="history").to_torch()
    with pytest.MonkeyPatch.context() as patch:
        accelerator = runs.accelerator_with(dispatch_batches=True)
        loader = accelerator.prepare(runs.chained(batches, batch_size=None))
        patch.setattr(loader.state, "num_processes", 2)
        patch.setattr("accelerate.data_loader.broadcast_object_list", lambda objects, **options: objects)
        with pytest.raises(fl.PlanError, match="cannot do to a Ragged"):
            list(loader)


def test_lightning_moves_ragged_batches_and_weighs_their_metrics_by_rows(ranks):
    assert runs.ragged_with_lightning() == pytest.approx(8)


isolation.isolate(globals(), timeout=600)
