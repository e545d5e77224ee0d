"""Real MindSpore opens what `feedline repair` writes."""

import subprocess
import sys

from tests.real_frameworks.mindspore.test_mindrecord import mindspore

WRITE = """
writer = FileWriter(paths[0], 2)
writer.set_header_size(1 << 14)
writer.set_page_size(1 << 15)
writer.add_schema({"data": {"type": "bytes"}, "n": {"type": "int64"}, "x": {"type": "float32"}})
writer.write_raw_data([{"data": b"<%03d>" % n * 200, "n": n, "x": n / 7} for n in range(100)])
writer.commit()
answer = None
"""


def feedline(*arguments):
    return subprocess.run([sys.executable, "-m", "feedline", *arguments], capture_output=True).returncode


def test_a_renamed_and_damaged_set_opens_again(tmp_path):
    mindspore(WRITE, tmp_path / "old")
    assert feedline("verify", tmp_path / "old0") == 0
    for name in "0", "0.db", "1":
        (tmp_path / f"old{name}").rename(tmp_path / f"moved{name}")
    content = bytearray((tmp_path / "moved0").read_bytes())
    content[content.index(b"<010>") - 2] = 0xFF
    (tmp_path / "moved0").write_bytes(content)
    assert feedline("verify", tmp_path / "moved0") == 1
    assert feedline("repair", tmp_path / "moved0", tmp_path / "new") == 0

    found = mindspore("answer = [dataset(paths[0]), reader(paths[0])]", tmp_path / "new0")
    for rows in found:
        assert [(row["n"], row["data"]) for row in rows] == [(n, f"<{n:03}>" * 200) for n in range(100) if n != 10]
