"""Two bytes that place one more span, then bytes values. Python's own codec says what they are."""

import contextlib
from itertools import pairwise

import numpy as np
from common import SEPARATOR, spans

from feedline._core import text


def seeds():
    words = [
        "",
        "a",
        "é" * 8,
        "plain ascii,\u3000longer than a vector",
        "a" * 14 + "类别",
        "a" * 13 + "\U0010ffff\ud7ff",
    ]
    yield b"\0\1" + SEPARATOR.join(word.encode() for word in words)
    yield b"\3\xff" + SEPARATOR.join([b"\xed\xa0\x80", b"\xc0\x80", b"a" * 15 + b"\xe2", b"\xf4\x90\x80\x80"])


def decoded(value):
    with contextlib.suppress(UnicodeError):
        return value.decode()


def check_core(data):
    values = data[2:].split(SEPARATOR, 7)
    values.append(values[0][:40] * 100)
    buffer, starts, sizes = spans(values)
    places, texts = np.stack([starts, sizes], axis=1), list(map(decoded, values))
    assert text.objects(buffer, places, False).tolist() == values
    sound = text.is_utf8(buffer, places)
    assert sound.tolist() == [each is not None for each in texts]
    texts = [each for each in texts if each is not None]
    assert text.objects(buffer, places[sound], True).tolist() == texts
    assert text.count_code_points(buffer, places[sound]).tolist() == list(map(len, texts))
    for most in (2, len(buffer)):
        words, offsets = text.split(buffer, places[sound], most, True)
        found = text.objects(buffer, words, True).tolist()
        assert [found[a:b] for a, b in pairwise(offsets)] == [each.split()[:most] for each in texts]
        points, offsets = text.split(buffer, places[sound], most, False)
        assert ["".join(map(chr, points[a:b].tolist())) for a, b in pairwise(offsets)] == [t[:most] for t in texts]
        for as_words in (False, True):
            text.split(buffer, places, most, as_words)
    assert text.objects(*text.join([(buffer, places[::-1]), (buffer, places)]), False).tolist() == values[::-1] + values
    for count in (1, len(values)):
        assert text.objects(*text.own(buffer, places[:count]), False).tolist() == values[:count]
    for given in (values, texts):
        arrays, is_str = text.from_objects(np.array(given, object))
        assert text.objects(*arrays, is_str).tolist() == given

    start, size = np.frombuffer(data[:2].ljust(2), np.int8).tolist()
    inside = start >= 0 and size >= 0 and start + size <= len(buffer)
    for function in (text.own, text.is_utf8, text.count_code_points):
        try:
            function(buffer, np.array([[start, size]]))
        except ValueError:
            assert not inside
        else:
            assert inside
