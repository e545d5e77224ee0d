"""A whole `Model.train` of a small model on MindRecord files. It is a plain MindSpore program.

    python benchmarks/train_mindspore.py FOLDER

It writes its data into the folder if that is absent, and prints a line of JSON. The time leaves out imports and the
writing, and includes making the pipeline and compiling the model.
"""

import json
import sys
import time
from pathlib import Path

import mindspore as ms
import mindspore.dataset as ds
import numpy as np
from mindspore import nn
from mindspore.mindrecord import FileWriter

ROWS, FILES, FEATURES, CLASSES, BATCH, EPOCHS = 100_000, 4, 64, 10, 256, 3


def data_in(folder):
    """The name of the first file, which stands for the set."""
    path, done = folder / "points.mindrecord", folder / "points.done"
    if not done.exists():
        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(0)
        points = random.standard_normal((ROWS, FEATURES), np.float32)
        labels = (points @ random.standard_normal((FEATURES, CLASSES))).argmax(1)
        writer = FileWriter(str(path), FILES, overwrite=True)
        writer.add_schema({"point": {"type": "float32", "shape": [FEATURES]}, "label": {"type": "int64"}})
        writer.write_raw_data([{"point": point, "label": int(label)} for point, label in zip(points, labels)])
        writer.commit()
        done.touch()
    return f"{path}0"


class LastLoss(ms.Callback):
    def on_train_epoch_end(self, run_context):
        self.loss = float(run_context.original_args().net_outputs)


def main(folder):
    files = data_in(folder)
    ms.set_context(mode=ms.GRAPH_MODE)
    ms.set_seed(0)
    start = time.perf_counter()
    rows = ds.MindDataset(files, ["point", "label"]).map(ds.transforms.TypeCast(ms.int32), "label")
    batches = rows.batch(BATCH, drop_remainder=True)
    network, last = nn.SequentialCell(nn.Dense(FEATURES, 64), nn.ReLU(), nn.Dense(64, CLASSES)), LastLoss()
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    ms.Model(network, loss, nn.Momentum(network.trainable_params(), 0.05, 0.9)).train(EPOCHS, batches, [last])
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds, "rows": EPOCHS * len(batches) * BATCH, "loss": last.loss}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
