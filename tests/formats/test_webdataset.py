"""Tar shards, against the webdataset package and Python's tarfile."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import pickle
import random
import shutil
import subprocess
import tarfile
import warnings

import fsspec
import pytest

import feedline as fl
from tests.support import command
from tests.support.image_files import fill, picture
from tests.support.tar_files import archive, samples, shard

FOLDER, LINK = {"type": tarfile.DIRTYPE}, {"type": tarfile.SYMTYPE, "link": "a.jpg"}
HARD_LINK = {"type": tarfile.LNKTYPE, "link": "a.jpg"}
each_packing = pytest.mark.parametrize("pack", [bytes, gzip.compress])


@pytest.fixture(scope="module")
def package():
    return pytest.importorskip("webdataset")


def read_by(package, path):
    with open(path, "rb") as stream:
        files = package.tariterators.tar_file_expander([{"url": "", "stream": stream}])
        found = list(package.tariterators.group_by_keys(files))
    return [{name: value for name, value in each.items() if name != "__url__"} for each in found]


def by_key(rows):
    return sorted(rows, key=lambda row: sorted(row.items()))


def check_rows(path, expected, **options):
    """In order, which scans, and shuffled, which goes through the index."""
    dataset = fl.read_webdataset(path, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore" if options.get("on_corrupt") else "error", fl.FeedlineWarning)
        assert list(dataset) == expected
        assert len(dataset) == len(expected)
        assert by_key(dataset.shuffle(seed=0)) == by_key(expected)


def until_error(dataset):
    rows = []
    with pytest.raises(fl.CorruptRecordError) as caught:
        for row in dataset:
            rows.append(row)
    return rows, caught.value


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_files_are_grouped_as_the_package_groups_them(package, save, format):
    deep = "folder" * 15 + "/" + "name" * 20
    names = [
        *("a.jpg", "a.seg.PNG", "README", "a.Cls", "A.jpg", "v1.2/b.jpg", "v1.2/b.tar.gz", "other/b.jpg", "c."),
        *(".hidden", ".hidden.txt", "./.hidden", "d/.hidden", "v1.2/.hidden", "__meta__", "__meta.json__"),
        *("__meta__/e.jpg", "f/__meta__/e.jpg", "__g.jpg", "./h.jpg", "/i.jpg", f"{deep}.jpg", f"{deep}.txt"),
        *("猫.É", "a.jpg", "\udcff.\udcfe", "j k.l m"),
    ]
    entries = [(name, b"%d" % number * number) for number, name in enumerate(names)]
    entries[1:1] = [("a.d", FOLDER), ("a.link", LINK), ("z.hard", HARD_LINK), ("a.pipe", {"type": tarfile.FIFOTYPE})]
    if format != tarfile.USTAR_FORMAT:
        entries += [("n" * 700 + ".txt", b"long"), ("far.jpg", LINK | {"link": "t" * 300}), ("n" * 700 + ".x", b"")]
    expected = read_by(package, path := save(archive(entries, format), "a.tar"))
    assert expected[0] == {"__key__": "a", "jpg": b"", "seg.png": b"1", "cls": b"333"}
    check_rows(path, expected)


@pytest.mark.parametrize("seed", range(4))
def test_random_names_and_sizes_agree_with_the_package(package, save, tune, seed):
    tune(block_rows=[0, 1, 7, 0][seed])
    draw = random.Random(seed)
    stems = ("".join(draw.choices(["a", "B", ".", "/", "__"], k=draw.randrange(6))) for _ in range(120))
    names = [f"{stem}{ending}" for n, stem in enumerate(stems) for ending in draw.sample([f".{n}", f".X{n}", "q"], 2)]
    sizes = [0, 1, 511, 512, 513, 5000, 70_000]
    # Names with "._" are those of macOS, and those that end in "q" may repeat.
    names = [name for name in dict.fromkeys(names) if "/._" not in name]
    entries = [(name, draw.randbytes(draw.choice(sizes))) for name in names]
    path = save((gzip.compress if seed == 3 else bytes)(archive(entries)), "a.tar")
    check_rows(path, read_by(package, path))


def test_shards_that_the_package_writes(package, tmp_path):
    with package.ShardWriter(str(tmp_path / "train-%03d.tar"), maxcount=8, verbose=0) as writer:
        for number in range(20):
            writer.write({"__key__": f"s/{number}", "cls": number, "json": {"n": number}, "txt": "é" * number})
    expected = [row for path in sorted(tmp_path.iterdir()) for row in read_by(package, path)]
    fill(tmp_path, {"train-000.parquet": b"PAR1", "train-000_stats.json": b"{}", "README.md": b"#"})
    assert len(expected) == 20
    for files in tmp_path, f"{tmp_path}/train-{{000..002}}.tar", f"{tmp_path}/*.tar":
        check_rows(files, expected)
    with pytest.raises(FileNotFoundError, match=r"train-003\.tar"):
        fl.read_webdataset(f"{tmp_path}/train-{{000..003}}.tar")


def test_the_files_that_macos_adds_do_not_divide_a_sample(save):
    names = ["d/._a.jpg", "d/a.jpg", "d/.DS_Store", "d/._a.cls", "d/a.cls"]
    check_rows(save(archive((name, b"1") for name in names), "a.tar"), [{"__key__": "d/a", "jpg": b"1", "cls": b"1"}])


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_shards(save, pack):
    check_rows(save(pack(shard(samples(30))), "a.tgz"), samples(30))


def test_columns(save):
    rows = [{"__key__": "a", "x": b"1"}, {"__key__": "b", "x": b"2", "y": b"3"}, {"__key__": "c", "y": b"4"}]
    path = save(shard(rows), "a.tar")
    check_rows(path, [{}, {"y": b"3"}, {"y": b"4"}], columns="y")
    assert list(fl.read_webdataset(path, ["y", "__key__"])[1]) == ["y", "__key__"]
    assert list(fl.read_webdataset(path).select("__key__")) == [{"__key__": key} for key in "abc"]
    with pytest.warns(fl.MissingColumnWarning, match="did you mean '__key__'"):
        fl.read_webdataset(path, ["_key_"])


def test_each_sample_may_have_a_suffix_of_its_own(save):
    rows = [{"__key__": f"k{number}", f"s{number}": b"x"} for number in range(600)]
    check_rows(save(shard(rows), "a.tar"), rows)


@pytest.mark.parametrize("second", ["b.txt", "b.TXT", "b.__key__"])
def test_a_repeated_suffix_costs_its_sample(save, second):
    path = save(archive((name, b"x") for name in ["a.txt", "b.txt", second, "c.txt"]), "a.tar")
    rows, error = until_error(fl.read_webdataset(path))
    assert (len(rows), error.record, error.offset, error.rows) == (1, 1, 1024, 1)
    assert repr(second.lower()) in str(error)
    check_rows(path, [{"__key__": "a"}, {"__key__": "c"}], columns="__key__", on_corrupt="skip")


@each_packing
def test_a_shard_that_is_cut_anywhere_is_an_error_and_gives_only_whole_samples(save, pack):
    content, rows = shard(samples(3, 7), tarfile.PAX_FORMAT), samples(3, 7)
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        starts, end = [each.offset for each in tar if each.name.endswith(".bin")], tar.offset
    for size in range(256, end + 257, 256):
        dataset = fl.read_webdataset(path := save(pack(content[:size]), f"{size}.tar"))
        found, error = until_error(dataset)
        whole = sum(start + 512 <= size for start in starts[1:])
        assert found == rows[:whole] and (error.path, error.record, error.offset) == (str(path), whole, starts[whole])
        assert size < 512 or f"cut short after {size} bytes, so the sample '0000{7 + whole}'" in str(error)
    with pytest.raises(fl.CorruptRecordError, match="cut short"):
        len(dataset)
    check_rows(path, rows[:2], on_corrupt="skip")


def test_the_checksum_of_a_compressed_shard_is_verified(save):
    content = gzip.compress(shard(samples(5)))
    for number, damaged in enumerate([content[:-8] + bytes(8), content[:-3]]):
        assert until_error(fl.read_webdataset(save(damaged, f"{number}.tar.gz")))[0] == samples(5)


@each_packing
@pytest.mark.parametrize("block", [b"?" * 512, bytes(512)])
def test_a_bad_header_never_gives_part_of_a_sample(save, pack, block):
    content, rows = shard(samples(6, 1)), samples(6, 1)
    for name, kept in ("00003.bin", [0, 3, 4, 5]), ("00003.cls", [0, 1, 4, 5]), ("00001.bin", [1, 2, 3, 4, 5]):
        at = content.index(name.encode())
        path = save(pack(content[:at] + block + content[at + 512 :]), f"{name}.tar")
        assert until_error(fl.read_webdataset(path))[1].offset == at
        check_rows(path, [rows[number] for number in kept], on_corrupt="skip")


def test_a_download_that_left_its_end_as_zeros_is_an_error(save):
    check_rows(save(shard(samples(3)).ljust(2 << 20, b"\0"), "padded.tar"), samples(3))
    path = save(shard(samples(9, 1))[:4096].ljust(5 << 20, b"\0"), "unfinished.tar")
    assert "unfinished download" in str(until_error(fl.read_webdataset(path))[1])


def test_what_follows_the_end_marker_is_not_lost_in_silence(save):
    path = save(shard(samples(3)) + shard(samples(3, 3)), "joined.tar")
    rows, error = until_error(fl.read_webdataset(path))
    assert rows == samples(3) and "tar --concatenate" in str(error)
    check_rows(path, samples(6), on_corrupt="skip")


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"a,b\n" * 500, "not a tar"), (b"PK\3\4" * 200, "zip"), (b"version https://git-lfs", "git lfs")],
)
def test_other_files_are_named(save, content, cause):
    assert cause in str(until_error(fl.read_webdataset(save(content, "a.tar")))[1])


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["huge.bin", "__meta__/huge.bin"])
def test_an_entry_of_over_8_gib_is_passed_unread(tmp_path, format, name):
    info = tarfile.TarInfo(name)
    info.size = 9 << 30
    with open(path := tmp_path / "a.tar", "wb") as file:
        file.write(shard(samples(2, 1))[:4096] + info.tobuf(format))
        file.seek(info.size, 1)  # A hole, which takes no disk.
        file.write(shard(samples(2, 3)))
    if name == "huge.bin":
        assert "the limit is 1 GiB" in str(until_error(fl.read_webdataset(path))[1])
    check_rows(path, samples(4, 1), on_corrupt="skip" if name == "huge.bin" else "raise")
    path.unlink()


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_sparse_file_of_gnu_tar_is_refused_by_name(tmp_path, format):
    if not shutil.which("tar") or b"GNU" not in subprocess.check_output(["tar", "--version"]):
        pytest.skip("needs GNU tar")
    with open(fill(tmp_path, {"a.txt": b"a", "c.txt": b"c"}) / "b.bin", "wb") as file:
        for number in range(8):
            file.seek(number << 16)
            file.write(b"x")
    options = ["--sparse", "--hole-detection=raw", f"--format={format}"]
    subprocess.run(["tar", *options, "-cf", "s.tar", "a.txt", "b.bin", "c.txt"], cwd=tmp_path, check=True)
    if (tmp_path / "s.tar").stat().st_size > 1 << 18:
        pytest.skip("the file system has no holes")
    dataset = fl.read_webdataset(tmp_path / "s.tar")
    with pytest.raises(fl.FeedlineError, match=r"'b\.bin' is stored as a sparse file"):
        dataset[1]
    assert (dataset[0]["txt"], dataset[2]["txt"]) == (b"a", b"c")


@each_packing
@pytest.mark.parametrize("remote", [False, True])
def test_ranks_resume_on_another_number_of_ranks(tmp_path, tune, pack, remote):
    tune(span_bytes=8192, window_bytes=1 << 20)
    fill(tmp_path, {f"{part}.tar": pack(shard(samples(40, 40 * part))) for part in range(3)})
    if remote:
        fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
    dataset = fl.read_webdataset(f"memory://{tmp_path.name}/*.tar" if remote else tmp_path)
    assert list(dataset) == samples(120)
    shuffled = pickle.loads(pickle.dumps(dataset)).shuffle(seed=0)
    ranks = [iter(shuffled.shard(rank, 2)) for rank in range(2)]
    seen = [row for rank in ranks for row in itertools.islice(rank, 21)]
    state = json.loads(json.dumps(ranks[0].state_dict()))
    for rank in range(3):
        (resumed := iter(shuffled.shard(rank, 3))).load_state_dict(state)
        seen += resumed
    assert seen != samples(120) and by_key(seen) == samples(120)


@each_packing
def test_a_stored_index_serves_another_machine(tmp_path, monkeypatch, pack):
    folder = fill(tmp_path / "data", {"a.tar": pack(shard(samples(40)))})
    assert "40" in command.output("index", folder)
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "other cache"))
    monkeypatch.setattr("feedline._formats.webdataset.source.scan_archive", None)
    assert by_key(fl.read_webdataset(folder).shuffle(seed=0)) == samples(40)


def test_the_command(tmp_path):
    rows = [{"__key__": colour, "cls": b"1", "png": picture(colour, (8, 8), "PNG")} for colour in ("red", "blue")]
    path = fill(tmp_path, {"shard": gzip.compress(shard(rows)), "cut.tar": shard(rows)[:2600]}) / "shard"
    assert list(fl.read(path)) == rows
    found = command.report("inspect", path)
    assert (found["format"], found["rows"], list(found["features"])) == ("WebDataset", 2, ["__key__", "cls", "png"])
    assert "blue" in command.output("head", path) and "png" in command.output("stats", path)
    command.output("show", path, "-o", tmp_path / "sheet.png")
    command.output("convert", path, tmp_path / "rows.parquet")
    assert list(fl.read_parquet(tmp_path / "rows.parquet")) == rows
    assert command.report("verify", path)["rows"] == 2
    [fault] = fl.verify(tmp_path / "cut.tar").faults
    assert "cut short after 2600 bytes" in fault.cause
