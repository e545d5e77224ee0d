"""What is measured, against whom, and what a workload may ask for."""

import os
from pathlib import Path

HOME = Path(os.environ.get("BENCH_HOME", Path.home() / ".cache" / "feedline-bench"))
TF, MS, DALI, HF = "tensorflow", "mindspore", "dali", "datasets"

# workload: (least ratio to the fastest peer, peers). A peer that is both slow and far behind is left out.
WORKLOADS = {
    "tokens": (4, [TF]),
    "buckets": (None, [TF]),
    "packed": (3, [TF]),
    "clicks": (3.5, [TF]),
    "clips": (4, [TF]),
    "thumbnails": (20, [TF]),
    "gzip_whole": (6, [TF]),
    "gzip_rank": (2.5, [TF]),
    "parquet_shuffled": (2, [HF]),
    "parquet_rank": (2, [HF]),
    "zstd": (None, [HF]),
    "text": (12, [TF, MS, DALI]),
    "table": (12, [TF]),
    "gzip": (3.5, [TF]),
    "rows": (20, [TF, MS]),
    "write_tfrecord": (12, [TF]),
    "text_shuffled": (8, [TF]),
    "python_map": (10, [MS]),
    "csv": (3, [TF]),
    "mindrecord": (60, [MS]),
    "mindrecord_shuffled": (15, [MS]),
    "write_mindrecord": (15, [MS]),
    "images": (2, [TF, MS, DALI]),
    "images_augmented": (2.5, [MS]),
    "dropin_ms_text": (18, [MS]),
    "dropin_tf_text": (25, [TF]),
    "dropin_tf_images": (1.6, [TF]),
    "dropin_tf_clicks": (20, [TF]),
    "dropin_tf_thumbnails": (10, [TF]),
    "dropin_ms_images": (2.2, [MS]),
    "long_records": (None, [TF]),
    "cold_text": (None, [TF]),
    "cold_text_shuffled": (None, [TF]),
}
MEAN_SLACK = {
    "images": 0.15,
    "thumbnails": 0.15,
    "dropin_tf_thumbnails": 0.15,
    "dropin_ms_images": 0.7,
    "images_augmented": 0.7,
}
"""How far the mean of the floats may differ, as random crops do. MindSpore's RandAugment also blanks some images."""
COLD = "cold_"
"""Before a workload's name: its files are dropped from the page cache before each epoch."""
WRITTEN_ROWS = 20_000
MOST_MB = 450


class Job:
    mean, std = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
    boundaries = (128, 256, 512, 1024, 2048)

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
