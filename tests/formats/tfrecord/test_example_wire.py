"""Any payload, however odd or damaged, decodes as the protobuf package decodes it."""

import ctypes
import mmap
import pickle
import random
import struct

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from feedline import _core
from feedline._columns.row_ids import file_id, make_row_ids
from feedline._formats.tfrecord.decode import make_decoder
from feedline._protocols.record_index import Records
from tests.support.example_messages import (
    entry,
    example,
    feature_lists,
    field,
    floats,
    ints,
    parsed,
    plain,
    texts,
    varint,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*has feature lists")


@pytest.fixture(autouse=True, params=["vector", "portable"])
def _each_path(request):
    _core.force_portable(request.param == "portable")
    yield
    _core.force_portable(False)


def decode_blocks(payloads, sequence=False, columns=None):
    decoder = pickle.loads(pickle.dumps(make_decoder("sequence_example" if sequence else "example", None, columns)))
    sizes = np.array([len(payload) for payload in payloads])
    data = np.frombuffer(b"".join(payloads), np.uint8)
    row_ids = make_row_ids(file_id("memory"), 0, np.arange(len(sizes)))
    return decoder.decode(Records(data, np.cumsum(sizes) - sizes, sizes, row_ids, 0 * sizes))


def check(payloads, sequence=False, columns=None):
    """Returns how many were refused."""
    blocks = decode_blocks(payloads, sequence, columns)
    found = [row for block in blocks for row in ([block.error.record] if block.error else block.rows())]
    assert len(found) == len(payloads)
    for index, (payload, row) in enumerate(zip(payloads, found)):
        try:
            expected = {key: value for key, value in parsed(payload, sequence).items() if not columns or key in columns}
        except DecodeError:
            expected = index
        assert plain(row) == plain(expected), payload.hex(" ")
    return sum(isinstance(row, int) for row in found)


UNKNOWN = b"\x78\x05"
KEY = field(1, b"a")
ODD = {
    "no bytes": b"",
    "no kind": example(a=b""),
    "no values": example(a=ints(), b=floats(), c=texts()),
    "unpacked": example(a=field(3, b"\x08\x01\x08\xac\x02"), b=field(2, b"\x0d" + struct.pack("<f", 1.5))),
    "two runs": example(a=field(3, field(1, b"\x01\x02"), b"\x08\x03", field(1, b"\x04"))),
    "two kinds": example(a=ints(1) + floats(2), b=ints(1) + ints(2), c=ints(1) + texts(b"x") + ints(3)),
    "key twice": field(1, entry("a", ints(1, 2)), entry("a", floats(3))),
    "joined": example(a=ints(1), b=ints(2)) + example(a=ints(3)),
    "value first": field(1, field(1, field(2, ints(1)), KEY)),
    "value twice": field(1, field(1, KEY, field(2, ints(1)), field(2, ints(2)))),
    "no key": field(1, field(1, field(2, ints(1)))),
    "no value": field(1, field(1, KEY)),
    "unknown in example": UNKNOWN + example(a=ints(1)),
    "unknown in features": field(1, UNKNOWN, entry("a", ints(1))),
    "unknown in entry": field(1, entry("a", ints(5)), field(1, KEY, UNKNOWN, field(2, ints(1)))),
    "unknown in feature": example(a=UNKNOWN + ints(1) + UNKNOWN),
    "group": b"\x7b\x08\x01\x7c" + example(a=ints(1)),
    "list twice": feature_lists(a=[ints(1), floats(2)]) + feature_lists(a=[b"", texts(b"x")], b=[]),
    "name in both": example(a=ints(1)) + feature_lists(a=[ints(2)]),
}
BROKEN = {
    "cut": example(a=ints(1))[:-1],
    "cut varint": example(a=field(3, field(1, b"\x01\x80"))),
    "long varint": example(a=field(3, field(1, b"\x01" + b"\x80" * 10 + b"\x01"))),
    "cut float": example(a=field(2, field(1, b"12345"))),
    "key not UTF-8": field(1, field(1, field(1, b"\xed\xa0\x80"), field(2, ints(1)))),
    "huge size": b"\x0a" + varint(2**64 - 1),
    "deep groups": b"\x7b" * 100_000,
}


@pytest.mark.parametrize("columns", [None, ["b"]])
@pytest.mark.parametrize("sequence", [False, True])
def test_unusual_and_broken_messages(sequence, columns):
    usual = example(a=ints(7), b=floats(1))
    for refused, cases in enumerate([ODD, BROKEN]):
        for payload in cases.values():
            assert check([payload], sequence, columns) == refused
            assert check([usual, usual, payload, usual], sequence, columns) == refused


@pytest.mark.parametrize("most_bits", [7, 14, 21, 28, 35, 64])
def test_varints_of_every_length_at_every_alignment(most_bits):
    rng = random.Random(most_bits)

    def number():
        bits = rng.randint(0, most_bits)
        return rng.choice([rng.getrandbits(bits), 2**bits - 1, 2**bits // 2])

    assert check([example(a=ints(*(number() for _ in range(length % 70)))) for length in range(280)]) == 0


def random_message(rng):
    def feature():
        count = rng.choice([0, 1, 1, 2, 5, 40])
        return rng.choice([
            ints(*(rng.getrandbits(rng.choice([6, 13, 30, 64])) for _ in range(count))),
            floats(*(rng.random() for _ in range(count))),
            texts(*(rng.randbytes(rng.randrange(4)) for _ in range(count))),
            b"",
        ])  # fmt: skip

    keys = ["", "a", "a\0", "b", "类别", "eight___", "image/object/xmin", "image/object/xmax"]
    message = example(**{key: feature() for key in rng.sample(keys, rng.randrange(4))})
    if rng.random() < 0.4:
        message += feature_lists(**{key: [feature() for _ in range(rng.randrange(3))] for key in rng.sample(keys, 2)})
    return message + (random_message(rng) if rng.random() < 0.2 else b"")


def damaged(rng, payload):
    payload = bytearray(payload)
    for _ in range(rng.randrange(3)):
        place = rng.randrange(len(payload))
        payload[place] = rng.choice([payload[place] ^ 1 << rng.randrange(8), rng.randrange(32), 0x80, 0xFF])
    return bytes(payload)


@pytest.mark.parametrize("columns", [None, ["a", "类别"]])
@pytest.mark.parametrize("sequence", [False, True])
def test_random_and_damaged_messages(sequence, columns):
    rng = random.Random(1)
    payloads = [damaged(rng, random_message(rng)) for _ in range(1200)]
    assert 100 < check(payloads, sequence, columns) < 900
    for first in range(0, 300, 3):
        check(payloads[first : first + 3], sequence, columns)


def test_records_with_keys_of_their_own_take_bounded_memory():
    payloads = [example(**{f"key{row}": ints(row)}) for row in range(4000)]
    payloads[3000] = b"\xff"
    assert check(payloads) == 1
    assert sum(len(block) * len(block.columns) for block in decode_blocks(payloads)) < 300 * len(payloads)


@pytest.mark.parametrize("most_bits", [7, 14, 15, 28, 64])
def test_long_runs_of_varints(most_bits):
    rng = random.Random(most_bits)

    def run(count):
        larger_from = rng.randrange(2 * count)
        return [rng.getrandbits(rng.choice([7, 14]) if at < larger_from else most_bits) for at in range(count)]

    sound = [example(a=ints(*run(count))) for count in [*range(170, 270, 3), *range(1350, 1400, 7), 5000]]
    endless = [example(a=field(3, field(1, b"\1" * start + b"\x80" * 10 + b"\1" * 99))) for start in range(2030, 2050)]
    assert check(sound) == 0
    assert check([*sound[:3], *endless, example(a=field(3, field(1, b"\x80" * 3000 + b"\1")))]) == 21


def table_entries(rng):
    """One number under keys of many lengths, between features of other kinds."""
    entries = [entry("tokens", ints(1, 2, 3))]
    for length in [0, 1, 4, 6, 7, 8, 14, 15, 23, 109, 110]:
        number = ints(rng.getrandbits(rng.choice([1, 20, 49, 56, 63, 64])))
        entries += [entry("i" * length, number), entry("f" * (length + 1), floats(rng.random()))]
    return [*entries[:9], entry("name", texts(rng.randbytes(rng.randrange(200)))), *entries[9:]]


def _flip_a_bit(rng, entries, place):
    changed = bytearray(entries[place])
    changed[rng.randrange(len(changed))] ^= 1 << rng.randrange(8)
    entries[place] = bytes(changed)


DEPARTURES = {
    "none": lambda rng, entries, place: None,
    "absent": lambda rng, entries, place: entries.pop(place),
    "shorter": lambda rng, entries, place: entries.__delitem__(slice(place, None)),
    "order": lambda rng, entries, place: rng.shuffle(entries),
    "twice": lambda rng, entries, place: entries.insert(place, rng.choice(table_entries(rng))),
    "twice at the end": lambda rng, entries, place: entries.append(table_entries(rng)[place]),
    "twice at the start": lambda rng, entries, place: entries.__setitem__(0, table_entries(rng)[place]),
    "other value": lambda rng, entries, place: entries.__setitem__(
        3, entry("i", rng.choice([ints(), ints(1, 2), floats(1), texts(b"x"), b""]))
    ),
    "flipped bit": _flip_a_bit,
}


@pytest.mark.parametrize("departure", DEPARTURES)
def test_records_of_one_layout_and_those_that_depart_from_it(departure):
    rng = random.Random(departure)
    rows = [table_entries(rng) for _ in range(110)]
    for odd_rows in [[0], [1], [32], [33, 70], [109], rng.sample(range(110), 30)] * 2:
        changed = [list(entries) for entries in rows]
        for row in odd_rows:
            DEPARTURES[departure](rng, changed[row], rng.randrange(len(rows[row])))
        check([field(1, *entries) for entries in changed], columns=rng.choice([None, ["i", "ff", "name"]]))


def test_a_record_does_not_borrow_the_entries_that_follow_it():
    entries = [entry(key, ints(1)) for key in "abcdef"]
    payloads = [field(1, *entries)] * 90
    payloads[20:22] = field(1, *entries[:5]), entries[5]
    check(payloads)


@pytest.mark.parametrize("following", [b"", b"\xff" * 12])
def test_the_problem_with_a_cut_varint_does_not_depend_on_the_next_record(following):
    cut, *_ = decode_blocks([b"\xff", following])
    assert "runs past the end" in str(cut.error)


def test_nothing_is_read_past_the_end_of_the_data():
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 2 * page), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + page), page, 0) == 0
    data, decoder = memory[:page], make_decoder("example", None, None)
    row_ids = make_row_ids(file_id("memory"), 0, np.arange(1))
    for count in [*range(1, 65), *range(256, 320)]:
        values = [number % 128 for number in range(count)]
        payload = np.frombuffer(example(a=ints(*values)), np.uint8)
        for start in range(page - len(payload) - 96, page - len(payload) + 1):
            data[start : start + len(payload)] = payload
            (block,) = decoder.decode(
                Records(data, np.array([start]), np.array([len(payload)]), row_ids, np.array([0]))
            )
            assert block.columns["a"].tolist() == [values]
