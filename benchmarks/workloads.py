"""What is measured, against whom, and what a workload may ask for."""

import os
from pathlib import Path

HOME = Path(os.environ.get("BENCH_HOME", Path.home() / ".cache" / "feedline-bench"))
TF, MS, DALI = "tensorflow", "mindspore", "dali"

# workload: (least ratio to the fastest peer, peers). A peer that is both slow and far behind is left out.
WORKLOADS = {
    "text": (8, [TF, MS, DALI]),
    "table": (10, [TF]),
    "gzip": (2.5, [TF]),
    "rows": (15, [TF, MS]),
    "write_tfrecord": (8, [TF]),
    "text_shuffled": (6, [TF]),
    "python_map": (10, [MS]),
    "csv": (2.5, [TF]),
    "mindrecord": (25, [MS]),
    "mindrecord_shuffled": (15, [MS]),
    "write_mindrecord": (10, [MS]),
    "images": (1.5, [TF, MS, DALI]),
    "dropin_ms_text": (15, [MS]),
    "dropin_tf_text": (25, [TF]),
    "dropin_tf_images": (1.5, [TF]),
    "long_records": (None, [TF]),
    "cold_text": (None, [TF]),
    "cold_text_shuffled": (None, [TF]),
}
COLD = "cold_"
"""Before a workload's name: its files are dropped from the page cache before each epoch."""
WRITTEN_ROWS = 20_000


class Job:
    mean, std = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]

    def __init__(self, data, scratch):
        self.data, self.scratch, self.used = Path(data), scratch, []

    def files(self, pattern):
        found = sorted(map(str, self.data.glob(pattern)))
        self.used += found
        return found

    def output(self, name):
        return os.path.join(self.scratch, name)

    def text_columns(self):
        from make_data import text

        return text(seed=7, rows=WRITTEN_ROWS)

    @staticmethod
    def mask(ids):
        return ids * (ids < 5000)
