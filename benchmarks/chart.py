"""The README's chart of speed ratios."""

import math

LABELS = {
    "tokens": "Token ids of varying length, padded",
    "packed": "The same, shuffled and packed",
    "clicks": "A click log, with hashed text ids",
    "clips": "SequenceExamples, padded",
    "thumbnails": "Augment 32 × 32 images",
    "images": "Decode and augment JPEGs",
    "images_augmented": "The same with RandAugment",
    "text": "Read TFRecord: 800 token ids",
    "table": "Read TFRecord: 40 scalar features",
    "text_shuffled": "Read TFRecord, fully shuffled",
    "gzip": "Read gzipped TFRecord",
    "gzip_whole": "The same, as one large file",
    "gzip_rank": "Gzipped, shuffled, one rank of 8",
    "parquet_shuffled": "Parquet, shuffled and padded",
    "parquet_rank": "The same, one rank of 8",
    "zstd": "Read JSON Lines in zstd",
    "mindrecord": "Read MindRecord",
    "write_tfrecord": "Write TFRecord",
    "write_mindrecord": "Write MindRecord",
    "dropin_tf_text": "A tf.data text program, import changed",
}
TITLE = "Times the speed of the fastest of tf.data, MindSpore, DALI and Hugging Face datasets (log scale)"
LEFT, TOP, ROW, DECADE, WIDTH = 250, 30, 20, 195, 700


def draw(ratios):
    """Bars on a logarithmic axis that starts at the peer's speed."""
    bars = [(label, ratios[workload]) for workload, label in LABELS.items() if workload in ratios]
    bottom = TOP + ROW * len(bars)

    def place(ratio):
        return round(LEFT + DECADE * math.log10(max(ratio, 1)))

    def text(x, y, anchor, words):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 22}"',
        '  font-family="sans-serif" font-size="12" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(WIDTH // 2, 18, "middle", TITLE),
    ]
    for tick in (1, 3, 10, 30, 100):
        parts.append(f'<path d="M{place(tick)} {TOP}V{bottom}" stroke="#d0d7de"/>')
        parts.append(text(place(tick), bottom + 14, "middle", f"{tick}×"))
    for number, (label, ratio) in enumerate(bars):
        y = TOP + ROW * number
        parts.append(text(LEFT - 8, y + 14, "end", label))
        parts.append(f'<rect x="{LEFT}" y="{y + 3}" width="{place(ratio) - LEFT}" height="14" fill="#2f6fba"/>')
        parts.append(text(place(ratio) + 5, y + 14, "start", f"{ratio:.{int(ratio < 20)}f}×"))
    return "\n".join([*parts, "</svg>\n"])
