"""The recipes: killed in mid-epoch and resumed on other numbers of ranks, they train on everything once, and learn."""

import importlib.util
import json
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import isolation, tfds_folders
from tests.support.recipe_runs import EXAMPLES, run

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
SAVE_EVERY = 15


def interrupted_epoch(recipe, folder, *worlds):
    """Kills each run but the last two steps after a checkpoint. Gives the batches that count, and the last output."""
    steps = []
    for number, world in enumerate(worlds, 1):
        killed_after = SAVE_EVERY + 2 if number < len(worlds) else None
        result = run(recipe, world, folder, "--epochs", 1, "--save-every", SAVE_EVERY, killed_after=killed_after)
        if steps:
            assert f"Resuming epoch 0 after step {len(steps)}, with world size {world}" in result.output
            # A model that had started afresh would be back at its first loss.
            assert mean_loss(result.steps[:3]) < mean_loss(steps[:3])
        steps += result.steps[:SAVE_EVERY] if killed_after else result.steps
    assert mean_loss(steps[-10:]) < 0.75 * mean_loss(steps[:3])
    return [batch for step in steps for batch in step], result.output


def mean_loss(steps):
    return np.mean([batch["loss"] for step in steps for batch in step])


def column(batches, name):
    return [value for batch in batches for value in batch[name]]


def test_pretraining_sees_each_token_once(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    batches, _ = interrupted_epoch("pretraining", tmp_path, 2, 3, 1)

    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer" / "tokenizer.json"))
    lines = [line for path in tmp_path.glob("data/*.zst") for line in pa.input_stream(path).read().splitlines()]
    stories = [[*tokenizer.encode(json.loads(line)["text"]).ids, tokenizer.token_to_id("<|end|>")] for line in lines]
    assert len(stories) == 3000 and max(map(len, stories)) > 128
    expected = Counter(tuple(ids[start : start + 128]) for ids in stories for start in range(0, len(ids), 128))

    rows = list(zip(column(batches, "tokens"), column(batches, "segment_ids")))
    assert Counter(tuple(ids[parts == part]) for ids, parts in rows for part in set(parts) - {0}) == expected
    assert np.mean([parts > 0 for _, parts in rows]) > 0.95


def test_detection_sees_each_scene_once_with_its_boxes_on_its_objects(tmp_path):
    batches, _ = interrupted_epoch("detection", tmp_path, 3, 1, 2)
    assert sorted(map(int, column(batches, "image/source_id"))) == list(range(1500))

    sides = [column(batches, f"image/object/bbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]
    checked = 0
    for image, *objects in zip(column(batches, "image/encoded"), column(batches, "image/object/class/label"), *sides):
        for label, *box in zip(*objects):
            left, top, right, bottom = np.rint(np.multiply(box, 64)).astype(int)
            if min(right - left, bottom - top) > 4:
                assert image[:, top:bottom, left:right].mean((1, 2))[label - 1] > 0.7
                checked += 1
    assert checked > 1500


def test_classification_sees_each_image_once(tmp_path):
    batches, output = interrupted_epoch("classification", tmp_path, 1, 3, 2)
    assert sorted(column(batches, "id")) == list(range(2700))
    labels = np.array(column(batches, "label"))
    assert np.allclose(labels.sum(1), 1) and (labels.max(1) < 0.8).any()
    assert float(re.search(r"Accuracy on 300 held-out images: (.*)%", output)[1]) > 90


def test_classification_takes_a_folder_of_the_users(tmp_path):
    pets = tfds_folders.write_pets(tmp_path / "pets" / "1.0.0")
    result = run("classification", 1, tmp_path / "run", "--data", pets.parent, "--epochs", 1)
    assert sorted(column([batch for (batch,) in result.steps], "id")) == list(range(36))
    assert "Accuracy on 4 held-out images" in result.output


def test_clicks_sees_each_row_of_the_training_users_once(tmp_path):
    batches, output = interrupted_epoch("clicks", tmp_path, 2, 1, 3)
    log = pa.concat_tables(map(pq.read_table, sorted(tmp_path.glob("data/*.parquet")))).to_pydict()
    ids, users = column(batches, "id"), set(column(batches, "user"))
    assert sorted(ids) == [row for row, user in zip(log["id"], log["user"]) if user in users]
    assert len(ids) == pytest.approx(18_000, abs=100)
    assert list(map(len, column(batches, "history"))) == [min(len(log["history"][row]), 20) for row in ids]
    loss, baseline = map(float, re.search(r"held-out users: ([\d.]+), against ([\d.]+)", output).groups())
    assert loss < 0.75 * baseline


def test_on_as_many_ranks_a_resumed_run_takes_the_very_same_steps(tmp_path):
    options = [tmp_path, "--batch-size", 2100, "--save-every", 4, "--epochs", 2]
    whole = run("clicks", 1, *options)
    (tmp_path / "checkpoint.pt").unlink()
    run("clicks", 1, *options, killed_after=6)
    rest = run("clicks", 1, *options)
    assert [batch["loss"] for (batch,) in rest.steps] == [batch["loss"] for (batch,) in whole.steps[4:]]


def test_torchrun_resumes_from_the_last_step_of_an_epoch(tmp_path, monkeypatch):
    # An epoch has nine steps, so the checkpoint leaves nothing of the first.
    options = [tmp_path, "--batch-size", "2100", "--save-every", "9", "--epochs", "2"]
    run("clicks", 1, *options, killed_on="step 9:")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    output = subprocess.check_output([*torchrun, EXAMPLES / "clicks.py", *options], text=True)
    assert re.fullmatch(
        r"Resuming epoch 0 after step 9, with world size 2\nEpoch 0 is done\n"
        r"Epoch 1, step 18: loss 0\.\d+, saved\nEpoch 1 is done\nLoss on held-out users: .*\n",
        output,
    )


isolation.isolate(globals())
