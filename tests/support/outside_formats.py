"""Two formats written against `feedline.ext` alone. A record is a byte that gives its size, and then digits."""

from functools import partial
from itertools import islice

from feedline import ext


def write_numbers(path, numbers):
    path.write_bytes(b"".join(bytes([len(text)]) + text for text in (str(number).encode() for number in numbers)))
    return path


def parse(record):
    return {"n": int(record)}


class Indexed(ext.RecordSource):
    name, index_key = "read_numbers", "numbers 1"

    def __init__(self, files):
        self.paths = ext.find_files(files)
        self.schema = {"n": "int64"}

    def index_file(self, part, index):
        with ext.open_file(self.paths[part]) as file:
            while size := file.read(1):
                offset = file.tell()
                if len(file.read(size[0])) < size[0]:
                    index.add_damage(offset, "the file is cut short", "Copy it again", rows=1)
                else:
                    index.add(offset, size[0])

    def open_table(self):
        return ext.RecordTable(self.record_index(), self.decode)

    def decode(self, records):
        return ext.blocks_from_rows(parse, records, records.row_ids)


class Scanned(ext.ScanSource):
    name = "read_numbers"

    def __init__(self, files):
        self.paths = ext.find_files(files)

    def scan(self, part, cursor, sizer):
        first = cursor or 0
        with ext.open_file(self.paths[part]) as file:
            records = islice(iter(lambda: file.read(sum(file.read(1))), b""), first, None)
            while some := list(islice(records, sizer.next_rows(8))):
                load = partial(ext.blocks_from_rows, parse, some, self.row_ids(part, first, len(some)))
                yield ext.Chunk(len(some), load, ext.counting_from(first), 8 * len(some))
                first += len(some)
