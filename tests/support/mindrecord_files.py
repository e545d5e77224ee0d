"""A naive MindRecord writer that shares no code with feedline."""

import json
import os
import struct

import numpy as np

HEADER, PAGE = 1 << 14, 1 << 15


def message_pack(value):
    if isinstance(value, dict):
        head = bytes([0x80 + len(value)]) if len(value) < 16 else struct.pack(">BH", 0xDE, len(value))
        return head + b"".join(message_pack(key) + message_pack(item) for key, item in value.items())
    if isinstance(value, str):
        text = value.encode(errors="surrogateescape")
        return (bytes([0xA0 + len(text)]) if len(text) < 32 else struct.pack(">BH", 0xDA, len(text))) + text
    if isinstance(value, float):
        return struct.pack(">Bd", 0xCB, value)
    if -32 <= value < 128:
        return struct.pack("b", value)
    size = next(size for size in range(4) if -(2 ** (8 * 2**size - 1)) <= value < 2 ** (8 * 2**size))
    return bytes([(0xD0 if value < 0 else 0xCC) + size]) + value.to_bytes(2**size, "big", signed=value < 0)


def packed(values):
    codes = [next(c for c in range(4) if -(2 ** (8 * 2**c - 1)) <= v < 2 ** (8 * 2**c - 1)) for v in values]
    bits = "".join(f"{code:02b}" for code in codes) + "00" * (-len(codes) % 4)
    body = b"".join(value.to_bytes(2**code, "little", signed=True) for value, code in zip(values, codes))
    return struct.pack(">I", len(values)) + int(bits or "0", 2).to_bytes(len(bits) // 8, "big") + body


def blob_field(value, spec, version):
    if isinstance(value, bytes):
        return value
    if "int" in spec["type"] and version == "3.0":
        return packed(np.ravel(value).tolist())
    return np.asarray(value, spec["type"]).tobytes()


def records(row, schema, blobs, version):
    scalars = {name: value for name, value in row.items() if name not in blobs} or {"id": 0}
    pieces = [blob_field(row[name], schema[name], version) for name in blobs] or [bytes(4)]
    blob = pieces[0] if len(pieces) == 1 else b"".join(struct.pack(">Q", len(piece)) + piece for piece in pieces)
    return [struct.pack("<Q", len(payload)) + payload for payload in (message_pack(scalars), blob)]


def write(path, schema, rows, *, group_rows=10, version="3.0", names=None, shard=0, edit=None):
    """Page 0 holds every scalar record, and page 1 + g the blobs of group g. `edit` may change the header."""
    blobs = sorted(name for name, spec in schema.items() if "shape" in spec or spec["type"] == "bytes")
    contents, groups, table = [b""], [], []
    for number, start in enumerate(range(0, len(rows), group_rows)):
        raw, blob = zip(*(records(row, schema, blobs, version) for row in rows[start : start + group_rows]))
        groups.append({"id": number, "offset": len(contents[0])})
        contents[0] += b"".join(raw)
        contents.append(b"".join(blob))
        table.append(
            {"page_type": "BLOB_DATA", "page_type_id": number, "start_row_id": start, "end_row_id": start + len(raw)}
        )
    table.insert(0, {"page_type": "RAW_DATA", "page_type_id": 0, "row_group_ids": groups})
    assert max(map(len, contents)) <= PAGE
    header = {
        "header_size": HEADER,
        "index_fields": None,
        "page": [page | {"page_id": k, "page_size": len(contents[k])} for k, page in enumerate(table)]
        if rows
        else None,
        "page_size": PAGE,
        "schema": [{"blob_fields": blobs, "desc": "", "schema": schema}],
        "shard_addresses": names or [path.name],
        "shard_id": shard,
        "statistics": None,
        "version": version,
    }
    if edit:
        edit(header)
    text = json.dumps(header).encode()
    start = (struct.pack("<Q", len(text)) + text).ljust(HEADER, b"\0")
    path.write_bytes(start + b"".join(page.ljust(PAGE, b"\0") for page in contents[:-1]) + contents[-1])
    return path


def encrypt(path, key, chunk_bytes):
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    plain, chunks = path.read_bytes(), []
    for start in range(0, len(plain), chunk_bytes):
        iv = os.urandom(16)
        sealed = AESGCM(key).encrypt(iv[:12], plain[start : start + chunk_bytes], None)
        text, tag = sealed[:-16], sealed[-16:]
        rest = bytes.fromhex("d85e3a7f") + tag + struct.pack("<II16sI", 24 + len(text), 16, iv, len(text)) + text
        chunks.append(struct.pack(">I", len(rest)) + rest)
    path.write_bytes(b"".join(chunks) + b"\0\0\0\0AES-GCMENCRYPT")
