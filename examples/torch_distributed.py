"""Train on MNIST with torch.distributed, saving a checkpoint that any number of ranks can resume.

    torchrun --nproc-per-node 2 examples/torch_distributed.py MNIST_FOLDER checkpoint.pt

Kill it at any moment and run it again, with any number of processes or with plain `python`. It goes on from the last
checkpoint, and the model sees each row of that epoch once.
"""

import argparse
import os

import torch
import torch.distributed as dist

import feedline as fl

BATCH = 32


def save(path, checkpoint):
    torch.save(checkpoint, path + ".tmp")
    os.replace(path + ".tmp", path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="the folder of MNIST's idx files")
    parser.add_argument("checkpoint")
    parser.add_argument("--split", default="train")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save-every", type=int, default=50, metavar="STEPS")
    args = parser.parse_args()
    if "RANK" in os.environ:
        dist.init_process_group("gloo")
    leader = not dist.is_initialized() or dist.get_rank() == 0

    digits = fl.read_mnist(args.folder, args.split)
    # The `id` column is only there to show which rows were trained on. Ranks take equal steps however the rows divide.
    batches = fl.zip(digits, fl.range(len(digits))).shuffle(seed=0).batch(BATCH).to_torch()

    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(digits[0]["image"].size, 128), torch.nn.ReLU(), torch.nn.Linear(128, 10)
    )
    first_epoch, seen = 0, torch.zeros(len(digits), dtype=torch.int32)
    if os.path.exists(args.checkpoint):
        checkpoint = torch.load(args.checkpoint)
        network.load_state_dict(checkpoint["network"])
        batches.load_state_dict(checkpoint["data"])
        first_epoch = checkpoint["data"]["epoch"]
        # Had the checkpoint no batch left, the next pass would otherwise be the next epoch.
        batches.set_epoch(first_epoch)
        if leader:
            seen = checkpoint["seen"]
            print(f"Resuming epoch {first_epoch} after {int(seen.sum())} rows", flush=True)
    model = torch.nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def seen_by_all():
        total = seen.clone()
        if dist.is_initialized():
            dist.all_reduce(total)
        return total

    for epoch in range(first_epoch, args.epochs):
        loss = torch.tensor(float("nan"))
        for step, batch in enumerate(batches, 1):
            loss = torch.nn.functional.cross_entropy(model(batch["image"] / 255), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            seen[batch["id"]] += 1
            if step % args.save_every == 0:
                checkpoint = {"network": network.state_dict(), "data": batches.state_dict(), "seen": seen_by_all()}
                if leader:
                    save(args.checkpoint, checkpoint)
                    print(f"Epoch {epoch}, step {step}: saved", flush=True)
        once = int((seen_by_all() == 1).sum())
        seen.zero_()
        if leader:
            print(f"Epoch {epoch}: loss {loss.item():.3f}; {once} of {len(digits)} rows seen exactly once", flush=True)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
