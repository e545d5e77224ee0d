"""Tar archives that Python's own module writes."""

import io
import tarfile


def archive(entries, format=tarfile.PAX_FORMAT):
    """Each entry is a name and either its content, or the type of an entry that has none."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=format) as tar:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            if isinstance(content, dict):
                info.type, info.linkname = content["type"], content.get("link", "")
                tar.addfile(info)
            else:
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
    return out.getvalue()


def samples(count, first=0):
    """Rows as read_webdataset gives them."""
    numbers = range(first, first + count)
    return [{"__key__": f"{n:05}", "bin": bytes([n % 256]) * (n * 37 % 900), "cls": b"%d" % n} for n in numbers]


def shard(rows, format=tarfile.USTAR_FORMAT):
    files = [(f"{row['__key__']}.{name}", row[name]) for row in rows for name in row if name != "__key__"]
    return archive(files, format)
