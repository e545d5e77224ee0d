"""Where the file sources differ from MindSpore's on purpose."""

import numpy as np
import pytest

import feedline as fl
import feedline.compat.mindspore.dataset as ds


def column(dataset, name="id"):
    return [row[name].item() for row in dataset.create_dict_iterator(num_epochs=1, output_numpy=True)]


def numbered(path, count, **options):
    return fl.from_arrays({"id": np.arange(count)}).write_tfrecord(path, **options)


def test_global_shuffle_reaches_every_file_at_once(tmp_path):
    files = numbered(tmp_path / "ids", 40_000, shards=4)
    first = column(ds.TFRecordDataset(files, num_samples=500, num_parallel_workers=1))
    assert len(set(first)) == 500
    assert {n // 4000 for n in first} == set(range(10))


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("shuffle", [False, ds.Shuffle.FILES, ds.Shuffle.GLOBAL])
@pytest.mark.parametrize("equal", [False, True])
def test_unseeded_shards_hold_every_row_once_in_each_epoch(tmp_path, compression, shuffle, equal):
    files = numbered(tmp_path / "ids", 60, shards=5, compression=compression)
    how = {"shuffle": shuffle, "num_shards": 3, "shard_equal_rows": equal}
    shards = [ds.TFRecordDataset(files, shard_id=n, **how) for n in range(3)]
    for _ in range(2):
        found = list(map(column, shards))
        assert sorted(n for shard in found for n in shard) == list(range(60))
        assert list(map(len, found)) == list(map(len, shards))


def test_paths_empty_files_and_many_readers_work(tmp_path):
    numbered(tmp_path / "b", 3)
    (tmp_path / "a").touch()
    assert column(ds.TFRecordDataset([tmp_path / "a", tmp_path / "b"], shuffle=False, num_parallel_workers=999)) == [
        0,
        1,
        2,
    ]


def test_a_bad_checksum_is_noticed(tmp_path):
    numbered(path := tmp_path / "ids", 3)
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(RuntimeError, match="record 2"):
        column(ds.TFRecordDataset(path))


def test_a_cast_gives_the_value_or_an_error(tmp_path):
    files, schemas = numbered(tmp_path / "ids", 300), [ds.Schema(), ds.Schema()]
    for schema, kind in zip(schemas, ["float32", "uint8"]):
        schema.add_column("id", kind, [])
    assert column(ds.TFRecordDataset(files, schemas[0], shuffle=False)) == list(range(300))
    with pytest.raises(RuntimeError, match="256"):
        column(ds.TFRecordDataset(files, schemas[1], shuffle=False))


def test_windows_text_reads_like_any_other(tmp_path):
    (path := tmp_path / "a.csv").write_bytes("\ufeffid\r\n\r\n7\r\n8".encode())
    assert column(ds.TextFileDataset(path, shuffle=False), "text") == ["id", "7", "8"]
    assert column(ds.CSVDataset(path, column_defaults=[0], shuffle=False)) == [7, 8]


def test_a_small_cifar_file_works_and_the_other_kind_is_named(tmp_path):
    (tmp_path / "test_batch.bin").write_bytes(b"\x07" + bytes(3072))
    assert column(ds.Cifar10Dataset(tmp_path), "label") == [7]
    with pytest.raises(RuntimeError, match="holds CIFAR-10,"):
        ds.Cifar100Dataset(tmp_path)


def test_pk_sampler_opens_only_the_files_that_it_draws(tmp_path):
    for name in ("ash", "oak"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.png").write_bytes(b"x")
        (tmp_path / name / "b.png").symlink_to(tmp_path / "gone")
    assert column(ds.ImageFolderDataset(tmp_path, sampler=ds.PKSampler(1)), "label") == [0, 1]


def test_csv_cells_keep_a_space_after_the_delimiter(tmp_path):
    (path := tmp_path / "a.csv").write_text("a, b\n1, x\n")

    def cells(**options):
        rows = ds.CSVDataset(path, shuffle=False, **options).create_tuple_iterator(output_numpy=True)
        return [[cell.item() for cell in row] for row in rows]

    assert cells() == [["1", " x"]]
    assert cells(column_names=["c", "d"]) == [["a", " b"], ["1", " x"]]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a,b\n,\n1,2\n\n,\n,\n , \n,", {}, [["", ""], ["1", "2"], ["", ""], ["", ""], [" ", " "], ["", ""]]),
        ("a\tb\tc\n\t\t\n1\t2\t3\n", {"field_delim": "\t"}, [["", "", ""], ["1", "2", "3"]]),
        ("a b\n1 2\n \n", {"field_delim": " "}, [["1", "2"], ["", ""]]),
        ('a\n1\n\n \n""\n', {}, [["1"], [" "], [""]]),
        (",\n1,2\n", {"column_names": ["a", "b"]}, [["", ""], ["1", "2"]]),
        (",\n", {"column_names": ["a", "b"]}, [["", ""]]),
        ('a,b\n"x\n,\ny",2\n,\n', {}, [["x\n,\ny", "2"], ["", ""]]),
        ("a,b\n \n,,,\n1,2\n", {}, [["1", "2"]]),
    ],
)
def test_a_csv_row_of_empty_cells_is_kept(tmp_path, text, options, expected, end, shuffle):
    (path := tmp_path / "rows.csv").write_bytes(text.replace("\n", end).encode())
    dataset = ds.CSVDataset(str(path), shuffle=shuffle, **options)
    found = [[cell.item().replace(end, "\n") for cell in row] for row in dataset]
    assert sorted(found) == sorted(expected) if shuffle else found == expected
    assert dataset.get_dataset_size() == len(expected)


@pytest.mark.parametrize("shuffle", [False, True])
def test_empty_csv_rows_count_throughout_a_long_file_but_not_for_read_csv(tmp_path, shuffle):
    rows = [["", ""] if n % 7 < 2 else [f"x{n}", "y"] for n in range(30_000)]
    (path := tmp_path / "rows.csv").write_text("".join(f"{a},{b}\n" for a, b in [["a", "b"], *rows]))
    found = [cell for a, _ in ds.CSVDataset(str(path), shuffle=shuffle).batch(999) for cell in a.tolist()]
    assert sorted(found) == sorted(a for a, _ in rows)
    assert len(fl.read_csv(path)) == sum(bool(a) for a, _ in rows)
