"""A byte of options, then the JSON of a MindRecord header, whose pages are sound."""

import json
import random

from targets.mindrecord_pages import HEADER_BYTES, SCHEMAS, check_file, written

NUMBERS = [-1, 0, 1, 2, 8, 31, 2**31, 2**32, 2**39, 2**40 - 1, 2**63, 2**64, 0.5, float("nan")]
TEXTS = ["", "a/b", "\0", "\ud800", "2.0", "int32", "int64", "float32", "string", "bytes", "RAW_DATA", "BLOB_DATA"]
VALUES = [*NUMBERS, *TEXTS, None, True, [], {}, [-1], [1] * 31, [2**20, -1], {"type": "int32"}]


def seeds():
    for options in range(4 * len(SCHEMAS)):
        yield bytes([options]) + written(options // 4)[0][8:].rstrip(b"\0")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def mutate(data, seed):
    """Change one value, since few changes of bytes leave JSON."""
    rng = random.Random(seed)
    try:
        header = json.loads(data[1:])
        everywhere = list(places(header))
    except (ValueError, RecursionError):
        return None
    if not everywhere:
        return None
    (node, key), (other, other_key) = rng.choices(everywhere, k=2)
    value = json.loads(json.dumps(rng.choice([rng.choice(VALUES), other[other_key]])))
    change = rng.randrange(6)
    if change == 0:
        del node[key]
    elif change == 1 and isinstance(node, list):
        node.insert(key, json.loads(json.dumps(node[key])))
    elif change == 1:
        node[rng.choice([*TEXTS, "shape"])] = node.pop(key) if rng.randrange(2) else value
    elif change <= 3 and isinstance(node[key], int):
        node[key] = rng.choice([node[key] + rng.randint(-9, 9), rng.choice(NUMBERS)])
    else:
        node[key] = value
    return data[:1] + json.dumps(header, separators=(",", ":")).encode()


def check_api(data):
    options, text = sum(data[:1]), data[1:]
    header = (len(text).to_bytes(8, "little") + text).ljust(HEADER_BYTES, b"\0")
    check_file(header + written(options // 4 % len(SCHEMAS))[1], options)
