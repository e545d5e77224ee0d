"""What the four recipes share: their options, the training loop, and a checkpoint that any number of ranks resumes."""

import argparse
import os
import shutil
import statistics
from pathlib import Path

import torch
import torch.distributed as dist

# If PyTorch first imports this later, it keeps the process group alive, and gloo's threads can then abort the exit.
import torch.distributed.nn

RANK, WORLD = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def start(description, data, batch_size):
    """Parses the command line, and joins the other ranks if torchrun started this process."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the checkpoint and any made-up data go")
    parser.add_argument("--data", help=f"{data} (default: make some up)")
    parser.add_argument("--batch-size", type=int, default=batch_size, help="rows in a step, over all ranks")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    args = parser.parse_args()
    if args.batch_size < 2 * WORLD:
        parser.error("--batch-size must give each rank at least two rows")
    args.rank_batch_size = args.batch_size // WORLD
    args.folder.mkdir(parents=True, exist_ok=True)
    if WORLD > 1:
        dist.init_process_group("gloo")
    torch.manual_seed(0)
    return args


def report(message):
    if RANK == 0:
        print(message, flush=True)


def make_once(folder, fill):
    """Has rank 0 call `fill` on a new folder, while the others wait. The folder gets its name only when it is whole."""
    if RANK == 0 and not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        fill(partial)
        partial.rename(folder)
    if WORLD > 1:
        dist.barrier()
    return folder


def save(path, model, optimizer, batches, epoch, step):
    """Every rank calls this at the same step, and rank 0 writes the file."""
    states = [batches.state_dict()] * WORLD
    if WORLD > 1:
        dist.all_gather_object(states, states[RANK])
    if RANK == 0:
        checkpoint = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "data": states}
        with open(path.with_suffix(".partial"), "wb") as file:
            torch.save(checkpoint | {"epoch": epoch, "step": step}, file)
            file.flush()
            os.fsync(file.fileno())
        # A rename is atomic, so a kill leaves the old checkpoint or the new one.
        os.replace(file.name, path)


def resume(path, model, optimizer, batches):
    """Returns the epoch to go on with, and the number of steps taken so far."""
    if not path.exists():
        return 0, 0
    checkpoint = torch.load(path)
    model.load_state_dict(checkpoint["model"])
    optimizer.load_state_dict(checkpoint["optimizer"])
    batches.load_state_dict(checkpoint["data"])
    report(f"Resuming epoch {checkpoint['epoch']} after step {checkpoint['step']}, with world size {WORLD}")
    return checkpoint["epoch"], checkpoint["step"]


def train(model, loss_of, batches, args, learning_rate):
    """`loss_of(model, batch)` gives the loss of a batch, and `batches` is the result of `to_torch()`."""
    path = args.folder / "checkpoint.pt"
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate)
    first_epoch, step = resume(path, model, optimizer, batches)
    parallel = torch.nn.parallel.DistributedDataParallel(model) if WORLD > 1 else model
    losses = []
    for epoch in range(first_epoch, args.epochs):
        # Without this, a checkpoint of an epoch's very last step would go straight on to the next epoch.
        batches.set_epoch(epoch)
        for batch in batches:
            loss = loss_of(parallel, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            step += 1
            if step % args.save_every == 0:
                save(path, model, optimizer, batches, epoch, step)
                report(f"Epoch {epoch}, step {step}: loss {statistics.fmean(losses):.3f}, saved")
                losses.clear()
        save(path, model, optimizer, batches, epoch + 1, step)
        report(f"Epoch {epoch} is done")
    if WORLD > 1:
        # PyTorch can deadlock if the wrapper outlives the process group.
        del parallel
        dist.destroy_process_group()
