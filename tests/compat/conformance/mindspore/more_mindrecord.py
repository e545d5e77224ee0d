"""More of MindRecord: writer options, padding, shuffle modes, paging and converters. Recorded from MindSpore 2.10."""

import os
from pathlib import Path

import mindspore.dataset as ds
import numpy as np
from mindspore.mindrecord import FileReader, FileWriter, ImageNetToMR, MindPage

SCHEMA = {
    "id": {"type": "int32"},
    "gain": {"type": "float32"},
    "word": {"type": "string"},
    "blob": {"type": "bytes"},
    "grid": {"type": "int64", "shape": [-1, 2]},
}


def record(n):
    return {"id": n, "gain": n / 10 + 0.01, "word": f"w{n % 3}", "blob": b"b%d" % n, "grid": np.full((2, 2), n)}


def written(*batches, shards=1, parallel=False):
    writer = FileWriter("set", shards)
    writer.add_schema(SCHEMA)
    for batch in batches:
        writer.write_raw_data([record(n) for n in batch], parallel_writer=parallel)
    writer.commit()
    return "set0" if shards > 1 else "set"


def rows(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))


def ids(dataset):
    return [int(row["id"]) for row in rows(dataset)]


def case_each_batch_is_cut_among_the_files():
    return ids(ds.MindDataset(written(range(4), range(4, 10), shards=2), shuffle=False))


def case_parallel_writer_makes_each_file_a_dataset():
    written([0, 1], [2, 3], [4, 5], [6, 7], shards=2, parallel=True)
    return [ids(ds.MindDataset(files, shuffle=False)) for files in ("set0", ["set0", "set1"])]


def case_append_to_a_set_adds_to_every_file():
    writer = FileWriter.open_for_append(written(range(4), shards=2))
    writer.write_raw_data([record(8), record(9)])
    writer.commit()
    return ids(ds.MindDataset("set1", shuffle=False))


def case_commit_without_rows_makes_an_empty_file():
    return FileReader(written()).len()


def case_file_reader_gives_floats_as_written_and_goes_on_where_it_stopped():
    reader = FileReader(written(range(3)))
    first = next(reader.get_next())
    return list(first), first, list(reader.get_next())


def case_categories_are_sorted_as_text():
    pages = MindPage(written(range(12), shards=2))
    pages.category_field = "id"
    return pages.candidate_fields, pages.read_category_info(), pages.read_at_page_by_id(2, 0, 5)


def case_padding_has_every_type():
    how = {"padded_sample": record(-1), "num_padded": 2, "shuffle": False}
    return rows(ds.MindDataset(written([1]), list(SCHEMA), **how))


def case_shuffle_files_keeps_the_order_within_each():
    found = ids(ds.MindDataset(written(range(12), shards=4), shuffle=ds.Shuffle.FILES))
    return sorted(found[start : start + 3] for start in range(0, 12, 3))


def case_replacement_may_draw_more_rows_than_there_are():
    return len(rows(ds.MindDataset(written(range(3)), sampler=ds.RandomSampler(True, 7))))


def case_shards_by_block():
    path = written(range(12))
    os.environ["MS_DEV_MINDRECORD_SHARD_BY_BLOCK"] = "True"
    try:
        return [ids(ds.MindDataset(path, shuffle=False, num_shards=5, shard_id=n)) for n in range(5)]
    finally:
        del os.environ["MS_DEV_MINDRECORD_SHARD_BY_BLOCK"]


def case_batches_of_bytes_keep_their_axis():
    return rows(ds.MindDataset(written(range(4)), ["blob", "word"], shuffle=False).batch(2))


def case_save_frees_the_first_axis_and_mends_names():
    ds.MindDataset(written(range(2)), shuffle=False).rename("grid", "a/b").save("copy")
    reader = FileReader("copy", columns=["a_b", "blob"])
    return reader.schema(), list(reader.get_next())


def case_imagenet_folders_are_converted():
    Path("images/n1").mkdir(parents=True)
    Path("images/n1/a.JPEG").write_bytes(b"abc")
    Path("images/n1/notes.txt").write_bytes(b"no")
    Path("labels.txt").write_text("n1 4\n")
    ImageNetToMR("labels.txt", "images", "photos").transform()
    return list(FileReader("photos").get_next())


def refuses_an_index_on_bytes():
    writer = FileWriter("set")
    writer.add_schema(SCHEMA)
    writer.add_index(["blob"])


def refuses_a_row_larger_than_a_page():
    writer = FileWriter("set")
    writer.set_page_size(1 << 15)
    writer.add_schema(SCHEMA)
    writer.write_raw_data([record(0), {**record(1), "blob": bytes(1 << 16)}])


def refuses_padding_that_does_not_even_the_shards():
    how = {"padded_sample": {"id": -1}, "num_padded": 1, "num_shards": 3, "shard_id": 0}
    rows(ds.MindDataset(written(range(3)), ["id"], **how))
