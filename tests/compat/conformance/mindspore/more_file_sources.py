"""More of the sources that read files. Recorded from MindSpore 2.10."""

import gzip
import struct
from pathlib import Path

import mindspore.dataset as ds


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def tfrecord(path, examples, compress=bytes):
    """Each value is an int below 128, or a list of byte strings."""
    content = b""
    for example in examples:
        entries = b""
        for name, value in example.items():
            is_int = isinstance(value, int)
            kind = field(3, field(1, bytes([value]))) if is_int else field(1, b"".join(field(1, v) for v in value))
            entries += field(1, field(1, name.encode()) + field(2, kind))
        payload = field(1, entries)
        length = struct.pack("<Q", len(payload))
        content += length + checksum(length) + payload + checksum(payload)
    return put(path, compress(content))


def parts(*sizes, compress=bytes):
    return [
        tfrecord(f"part-{part}", [{"id": 10 * part + n} for n in range(size)], compress)
        for part, size in enumerate(sizes)
    ]


def rows(dataset):
    return list(dataset.create_dict_iterator(num_epochs=1, output_numpy=True))


def column(dataset, name="id"):
    return [row[name].item() for row in rows(dataset)]


def leaves():
    for name in ["ash/a.png", "ash/b.PNG", "ash/c.txt", "oak/d.png", "yew/e.jpg"]:
        put(f"leaves/{name}", name)
    return "leaves"


def contents(dataset):
    return [(row["image"].tobytes(), row["label"]) for row in rows(dataset)]


def case_two_readers_within_each_kind_of_shard():
    files, outcome = parts(3, 1, 4, 2, 2), {}
    for equal, count in [(False, 1), (False, 2), (False, 5), (True, 2), (True, 5), (True, 7), (True, 20)]:
        how = {"shuffle": False, "num_parallel_workers": 2, "num_shards": count, "shard_equal_rows": equal}
        shards = [ds.TFRecordDataset(files, shard_id=n, **how) for n in (0, count - 1)]
        outcome[f"{equal} {count}"] = [(shard.get_dataset_size(), column(shard)) for shard in shards]
    return outcome


def case_shuffled_files_cut_into_equal_shards_cover_every_row():
    ds.config.set_seed(3)
    how = {"shuffle": ds.Shuffle.FILES, "num_shards": 3, "shard_equal_rows": True}
    files = parts(3, 1, 4, 2, 2)
    shards = [column(ds.TFRecordDataset(files, shard_id=n, **how)) for n in range(3)]
    return list(map(len, shards)), sorted(n for shard in shards for n in shard)


def case_files_are_shuffled_anew_in_each_repeat():
    outcome = []
    for kind, compress in {"": bytes, "GZIP": gzip.compress}.items():
        how = {"shuffle": ds.Shuffle.FILES, "num_parallel_workers": 1, "compression_type": kind}
        found = column(ds.TFRecordDataset(parts(*[2] * 12, compress=compress), **how).repeat(2))
        outcome.append((sorted(found), found[:24] != found[24:], found[1::2] == [n + 1 for n in found[::2]]))
    return outcome


def case_infile_and_partial_leave_the_order_alone():
    files, modes = parts(3, 2), (ds.Shuffle.INFILE, ds.Shuffle.PARTIAL)
    return [column(ds.TFRecordDataset(files, shuffle=mode, num_parallel_workers=1)) for mode in modes]


def case_byte_strings_without_a_schema_are_padded_with_spaces():
    path = tfrecord("words", [{"w": [b"ab", b"cde"]}, {"w": [b"\xff\0"]}, {"w": [b"x", b"y", b"z"]}])
    return rows(ds.TFRecordDataset(path, shuffle=False))


def case_the_first_record_names_the_columns():
    return rows(ds.TFRecordDataset(tfrecord("more", [{"a": 1}, {"a": 2, "b": 3}]), shuffle=False))


def case_schema_as_text_and_from_json():
    schema = ds.Schema()
    empty = str(schema)
    schema.add_column("a", "int32")
    other = ds.Schema()
    other.from_json({"numRows": 2, "columns": {"id": {"type": "int16", "shape": [1]}}})
    return empty, str(schema), rows(ds.TFRecordDataset(parts(3), other, shuffle=False))


def case_text_keeps_lines_of_spaces_and_wraps_the_last_shard():
    files = [put("a.txt", "a1\n\n \n\t\na2\n"), put("b.txt", "b1\nb2\nb3\n")]
    how = {"shuffle": False, "num_parallel_workers": 2}
    last = ds.TextFileDataset(files, num_shards=4, shard_id=3, **how)
    return column(ds.TextFileDataset(files, **how), "text"), column(last, "text"), len(ds.TextFileDataset(files))


def case_csv_headers_may_be_numbers_and_defaults_may_be_few():
    files = [put("a.csv", "2023,2024\n1,NA\n\n3,\n"), put("b.csv", "2023,2024\n5,x\n")]
    return rows(ds.CSVDataset(files, column_defaults=[0], shuffle=False, num_parallel_workers=2))


def case_image_folder_takes_every_file_unless_extensions_match_exactly():
    return [contents(ds.ImageFolderDataset(leaves(), shuffle=False, extensions=e)) for e in (None, [], [".png"])]


def case_image_folder_counts_the_classes_of_class_indexing():
    dataset = ds.ImageFolderDataset(leaves(), shuffle=False, class_indexing={"oak": 7, "yew": 7})
    return dataset.num_classes(), dataset.get_class_indexing(), contents(dataset)


def case_image_folder_decrypt_is_given_each_path():
    return contents(ds.ImageFolderDataset(leaves(), shuffle=False, decrypt=lambda path: Path(path).read_bytes()[::-1]))


def refuses_fewer_files_than_shards():
    rows(ds.TFRecordDataset(parts(2, 2), num_shards=3, shard_id=0))


def refuses_num_shards_without_shard_id():
    ds.TFRecordDataset(parts(2), num_shards=2)


def refuses_a_record_that_lacks_a_column():
    rows(ds.TFRecordDataset(tfrecord("less", [{"a": 1}, {"b": 1}]), shuffle=False))


def refuses_an_empty_cell_in_a_column_of_numbers():
    rows(ds.CSVDataset(put("a.csv", "a,b\n1,\n"), column_defaults=[0, 7]))


def refuses_a_sampler_with_shuffle_in_a_folder():
    ds.ImageFolderDataset(leaves(), sampler=ds.SequentialSampler(), shuffle=True)
