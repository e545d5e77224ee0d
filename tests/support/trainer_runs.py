"""Training programs as the tutorials of Accelerate, Trainer and Lightning write them, and two ranks to run them on.

Each returns the steps that this rank took, as (epoch, ids).
"""

import dataclasses
import datetime
import logging
import multiprocessing
import os
import traceback
import warnings

import cloudpickle
import numpy as np
import torch
from torch.utils.data import DataLoader

import feedline as fl

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
EPOCHS = 3


def _serve(rank, connection):
    os.environ.update(OFFLINE, RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="29510")
    warnings.simplefilter("ignore")
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    while True:
        job = cloudpickle.loads(connection.recv_bytes())
        try:
            result = job()
        except fl.FeedlineError as error:
            result = error
        except Exception:
            result = AssertionError(traceback.format_exc())
        connection.send(result)


class TwoRanks:
    """Calling it calls a function on both, and gives the two results."""

    def __init__(self):
        self._processes = []

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipes, theirs = zip(context.Pipe(), context.Pipe())
        self._processes = [context.Process(target=_serve, args=each) for each in enumerate(theirs)]
        for process in self._processes:
            process.start()

    def __call__(self, function, *arguments, **options):
        if not self._processes:
            self._start()
        for pipe in self._pipes:
            pipe.send_bytes(cloudpickle.dumps(lambda: function(*arguments, **options)))
        results = [pipe.recv() if pipe.poll(90) else AssertionError("a rank hangs") for pipe in self._pipes]
        errors = [result for result in results if isinstance(result, Exception)]
        if errors and not all(isinstance(result, fl.FeedlineError) for result in results):
            self.close()  # They may be out of step.
            raise AssertionError("\n".join(map(str, errors)))
        if errors:
            raise errors[0]
        return results

    def close(self):
        for process in self._processes:
            process.kill()
            process.join()
        self._processes = []


def one_process(function, *arguments, **options):
    return [function(*arguments, **options)]


def _kept(row):
    return row["id"] % 3 != 1 and not 8 <= row["id"] < 14


class OwnArguments(DataLoader):
    def __init__(self, dataset, **options):
        super().__init__(dataset, collate_fn=torch.utils.data.default_collate, **options)


class OwnIteration(DataLoader):
    def __iter__(self):
        yield from super().__iter__()


def chained(dataset, **options):
    return DataLoader(torch.utils.data.ChainDataset([dataset]), **options)


@dataclasses.dataclass(frozen=True)
class Data:
    rows: int = 17
    size: int = 2
    batching: str = "loader"
    """By the "loader", by "feedline" inside a loader, or "bare" with no loader."""
    order: str = "seeded"
    filtered: bool = False
    workers: int = 0
    persistent: bool = False
    spawned: bool = False
    stateful: bool = False
    even: str = "steps"
    own_shard: bool = False
    kind: object = DataLoader

    def __str__(self):
        changed = [(each.name, getattr(self, each.name), each.default) for each in dataclasses.fields(self)]
        changed = [(name, getattr(value, "__name__", value)) for name, value, default in changed if value != default]
        return ",".join(f"{name}={value}" for name, value in changed) or "plain"

    @property
    def ids(self):
        return [number for number in range(self.rows) if not self.filtered or _kept({"id": number})]

    def dataset(self):
        ds = fl.range(self.rows)
        if self.order != "fixed":
            ds = ds.shuffle(seed=5 if self.order == "seeded" else None)
        if self.own_shard:
            ds = ds.shard(torch.distributed.get_rank(), 2)
        ds = ds.filter(_kept) if self.filtered else ds
        return (ds if self.batching == "loader" else ds.batch(self.size)).to_torch(even=self.even)

    def loader(self, dataset=None):
        dataset, kind = self.dataset() if dataset is None else dataset, self.kind
        if self.stateful:
            from torchdata.stateful_dataloader import StatefulDataLoader as kind
        if self.batching == "bare":
            return dataset
        return kind(
            dataset,
            batch_size=self.size if self.batching == "loader" else None,
            num_workers=self.workers,
            persistent_workers=self.persistent,
            multiprocessing_context="spawn" if self.spawned else None,
        )


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, ids):
        return (self.weight * ids).mean()


def with_ddp(data):
    model, loader, seen = torch.nn.parallel.DistributedDataParallel(Network()), data.loader(), []
    for epoch in range(EPOCHS):
        for batch in loader:
            model(batch["id"]).backward()
            seen.append((epoch, batch["id"].tolist()))
    return seen


def accelerator_with(**configuration):
    from accelerate import Accelerator, DataLoaderConfiguration
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(True)
    GradientState._reset_state()
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**configuration))


def with_accelerate(data, folder, resume=None, way="skip", **configuration):
    """`resume` is the checkpoint's name, the epoch to go on in and the steps taken in that."""
    accelerator = accelerator_with(use_stateful_dataloader=way == "stateful", **configuration)
    dataset, seen = data.dataset(), []
    model, loader = accelerator.prepare(Network(), data.loader(dataset))
    if way == "register":
        accelerator.register_for_checkpointing(dataset)
    name, first, taken = resume or (None, 0, 0)
    if resume:
        accelerator.load_state(f"{folder}/{name}")

    def save(name):
        if not resume:
            accelerator.save_state(f"{folder}/{name}")
            accelerator.wait_for_everyone()

    for epoch in range(first, EPOCHS):
        skipping = way in ("skip", "set_epoch") and epoch == first and taken
        if way == "set_epoch":
            loader.set_epoch(epoch)
        for batch in accelerator.skip_first_batches(loader, taken) if skipping else loader:
            accelerator.backward(model(batch["id"]))
            seen.append((epoch, batch["id"].tolist()))
            save(len(seen))
        save(f"epoch{epoch}")
    return seen


def gathered_by_accelerate(data, **configuration):
    accelerator = accelerator_with(**configuration)
    loader = accelerator.prepare(data.loader())
    tensors = [accelerator.gather_for_metrics(batch)["id"].tolist() for batch in loader]
    objects = [accelerator.gather_for_metrics(batch["id"].tolist(), use_gather_object=True) for batch in loader]
    return sum(tensors, []), sum(objects, [])  # noqa: RUF017


def _trainer(data, folder, seen, **arguments):
    import transformers

    class Model(Network):
        def forward(self, id, labels=None):
            if self.training:
                seen.append((seen.epoch, id.tolist()))
            return {"loss": (self.weight * 0).sum() + id.float().mean(), "logits": id[:, None]}

    class Epochs(transformers.TrainerCallback):
        def on_epoch_end(self, *others, **options):
            seen.epoch += 1

    transformers.logging.set_verbosity_error()
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
        logging_strategy="no",
        per_device_train_batch_size=data.size,
        per_device_eval_batch_size=data.size,
        dataloader_num_workers=data.workers,
        dataloader_persistent_workers=data.persistent,
        ddp_backend="gloo" if torch.distributed.is_initialized() else None,
        **arguments,
    )
    return lambda **datasets: transformers.Trainer(Model(), arguments, callbacks=[Epochs()], **datasets)


class _Seen(list):
    epoch = 0


def with_trainer(data, folder, resume=None, **arguments):
    saving = {"save_strategy": "no"} if resume else {"save_steps": 1}
    trainer = _trainer(data, folder, seen := _Seen(), num_train_epochs=EPOCHS, **saving, **arguments)
    trainer(train_dataset=data.dataset()).train(resume_from_checkpoint=resume and f"{folder}/checkpoint-{resume}")
    return list(seen)


def predicted_by_trainer(data, folder):
    def labelled(rows):
        ids = torch.stack([row["id"] for row in rows])
        return {"id": ids, "labels": ids}

    trainer = _trainer(data, folder, _Seen())(data_collator=labelled)
    return np.ravel(trainer.predict(data.dataset()).predictions).tolist(), trainer.evaluate(data.dataset())["eval_loss"]


def with_lightning(data, folder, resume=None, validation=None, saving=None, second=None, estimating=False, **options):
    """Also returns the rows of each validation. `saving` is by default after each step, and after each epoch."""
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    seen, validated = [], []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = Network()

        def train_dataloader(self):
            return [data.loader(), second.loader()] if second else data.loader()

        def training_step(self, batch, number):
            ids = torch.cat([each["id"] for each in batch]) if second else batch["id"]
            seen.append((self.current_epoch, ids.tolist()))
            return self.network(ids)

        def on_validation_start(self):
            validated.append([])

        def validation_step(self, batch, number):
            validated[-1] += batch["id"].tolist()
            self.log("rows", float(len(batch["id"])), sync_dist=True, batch_size=1)

        def configure_optimizers(self):
            if estimating:
                assert self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters(), 0.1)

    savers = [
        ModelCheckpoint(folder, "{step}", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True),
    ]
    if saving:
        savers = [ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)]
    ranks = {"devices": 2, "strategy": "ddp"} if torch.distributed.is_initialized() else {}
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    checkpoints = {"enable_checkpointing": False} if resume and not saving else {"callbacks": savers}
    options = {"max_epochs": EPOCHS, "num_sanity_val_steps": 0, "limit_val_batches": 1.0 if validation else 0} | options
    trainer = lightning.Trainer(accelerator="cpu", default_root_dir=folder, **ranks, **quiet, **checkpoints, **options)
    trainer.fit(
        Model(), val_dataloaders=validation and validation.loader(), ckpt_path=resume and f"{folder}/{resume}.ckpt"
    )
    if not resume:
        trainer.save_checkpoint(f"{folder}/after.ckpt")
    return (seen, validated) if validation else seen


def _texts(data):
    ds = fl.from_arrays({"id": np.arange(data.rows), "text": ["a" * (number % 5 + 1) for number in range(data.rows)]})
    ds = ds if data.order == "fixed" else ds.shuffle(seed=5)
    return (ds.filter(_kept) if data.filtered else ds).to_torch()


def _tokenized(rows):
    tokens = [torch.tensor(list(row["text"].encode())) for row in rows]
    assert [len(each) for each in tokens] == [row["id"] % 5 + 1 for row in rows]
    return {"id": torch.stack([row["id"] for row in rows]), "tokens": torch.nn.utils.rnn.pad_sequence(tokens, True)}


def _text_loader(data):
    return DataLoader(_texts(data), batch_size=data.size, num_workers=data.workers, collate_fn=_tokenized)


def texts_with_accelerate(data, held_out):
    """With accumulation, a schedule, and an evaluation after every third step. Also returns each evaluation's rows."""
    accelerator, model, seen, evaluated = accelerator_with(), Network(), [], []
    accelerator.gradient_accumulation_steps = 2
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    model, optimizer, loader, evaluation, schedule = accelerator.prepare(
        model, optimizer, _text_loader(data), _text_loader(held_out), schedule
    )
    for epoch in range(EPOCHS):
        for step, batch in enumerate(loader, 1):
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["id"]))
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
            seen.append((epoch, batch["id"].tolist()))
            if step % 3 == 0:
                evaluated.append(
                    torch.cat([accelerator.gather_for_metrics(each["id"]) for each in evaluation]).tolist()
                )
        assert accelerator.sync_gradients
        assert data.filtered or step == len(loader)
    return seen, evaluated


def texts_with_fabric(data):
    import lightning

    ranks = {"devices": 2, "strategy": "ddp"} if torch.distributed.is_initialized() else {}
    fabric, seen = lightning.Fabric(accelerator="cpu", **ranks), []
    fabric.launch()
    model, loader = fabric.setup(Network()), fabric.setup_dataloaders(_text_loader(data))
    for epoch in range(EPOCHS):
        for batch in loader:
            fabric.backward(model(batch["id"]))
            seen.append((epoch, batch["id"].tolist()))
    assert data.filtered or len(seen) == EPOCHS * len(loader)
    return seen


def texts_with_data_module(data, held_out, folder):
    """Also returns the rows that were tested and predicted."""
    import lightning

    seen, tested = [], []

    class Texts(lightning.LightningDataModule):
        def train_dataloader(self):
            return _text_loader(data)

        def val_dataloader(self):
            return _text_loader(held_out)

        test_dataloader = predict_dataloader = val_dataloader

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = Network()

        def training_step(self, batch, number):
            seen.append((self.current_epoch, batch["id"].tolist()))
            return self.network(batch["id"])

        def validation_step(self, batch, number):
            self.log("loss", self.network(batch["id"]), sync_dist=True, batch_size=len(batch["id"]))

        def test_step(self, batch, number):
            tested.extend(batch["id"].tolist())

        def predict_step(self, batch, number):
            return batch["id"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    ranks = {"devices": 2, "strategy": "ddp"} if torch.distributed.is_initialized() else {}
    options = {"logger": False, "enable_model_summary": False, "max_epochs": EPOCHS, "accumulate_grad_batches": 2}
    trainer = lightning.Trainer(accelerator="cpu", default_root_dir=folder, **ranks, **options)
    trainer.fit(model := Model(), datamodule=Texts())
    trainer.test(model, datamodule=Texts(), verbose=False)
    return seen, tested, torch.cat(trainer.predict(model, datamodule=Texts())).tolist()


def texts_with_trainer(data, held_out, folder):
    options = {"eval_strategy": "steps", "eval_steps": 2, "save_strategy": "no", "remove_unused_columns": False}
    trainer = _trainer(data, folder, seen := _Seen(), num_train_epochs=EPOCHS, **options)

    def collator(rows):
        return {"id": _tokenized(rows)["id"]}

    trainer(train_dataset=_texts(data), eval_dataset=_texts(held_out), data_collator=collator).train()
    return list(seen)


def ragged_rows():
    return fl.range(17).map(lambda row: {"history": np.full(row["id"] % 4, row["id"]), **row})


def _bags():
    return torch.nn.EmbeddingBag(17, 1, include_last_offset=True)


def _loss(bags, batch, moved):
    """`moved` is the batch on the "meta" device."""
    assert batch["history"].tolist() == [[number] * (number % 4) for number in batch["id"].tolist()]
    assert moved["history"].values.is_meta and moved["history"].offsets.is_meta
    return bags(batch["history"].values, batch["history"].offsets).mean()


def ragged_with_accelerate(shuffled, workers):
    from accelerate.utils import send_to_device

    accelerator, rows, seen = accelerator_with(), ragged_rows().shuffle() if shuffled else ragged_rows(), []
    loader = DataLoader(rows.batch(2, ragged="history").to_torch(), batch_size=None, num_workers=workers)
    bags, loader = accelerator.prepare(_bags(), loader)
    for batch in loader:
        accelerator.backward(_loss(bags, batch, send_to_device(batch, "meta", non_blocking=True)))
        seen.append(batch["id"].tolist())
    return seen


def ragged_with_lightning():
    """The mean id, as Lightning works it out from those of the batches."""
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.bags = _bags()

        def training_step(self, batch):
            self.log("id", batch["id"].float().mean(), on_step=False, on_epoch=True)
            return _loss(self.bags, batch, self.transfer_batch_to_device(batch, torch.device("meta"), 0))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.01)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet)
    trainer.fit(Model(), ragged_rows().batch(5, ragged="history").to_torch())
    return trainer.callback_metrics["id"].item()
