"""Decoding by content, against Pillow and against files built by hand."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

import feedline as fl
from feedline.image import _codec

FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF"]
END = b"\xff\xd9"


def random_image(mode="RGB", height=45, width=31, seed=0):
    image = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 4), np.uint8))
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def by_pillow(data, mode="RGB"):
    return np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))


def png(height, width, depth, color_type, lines, interlaced=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + line for line in lines))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, pixels, b"IEND"]))


def patched(data, marker, offset, new):
    at = data.index(marker) + offset
    return data[:at] + new + data[at + len(new) :]


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


KINDS = [
    *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
    *[("JPEG", "RGB", {"subsampling": ratio}) for ratio in (0, 1)],
    ("JPEG", "RGB", {"progressive": True}),
    ("JPEG", "RGB", {"restart_marker_rows": 1}),
    ("JPEG", "RGB", {"keep_rgb": True}),
    *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
    *[("TIFF", mode, {}) for mode in ("RGB", "RGBA", "CMYK", "1")],
    ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    *[("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (True, False)],
    *[("BMP", mode, {}) for mode in ("RGB", "P")],
    *[("PPM", mode, {}) for mode in ("RGB", "L", "1")],
    ("GIF", "P", {}),
    ("GIF", "P", {"transparency": 3}),
]


@pytest.mark.parametrize(("format", "mode", "options"), KINDS)
@pytest.mark.parametrize("size", [(45, 31), (1, 1)])
def test_every_kind_agrees_with_pillow(format, mode, options, size):
    data = saved(random_image(mode, *size), format, **options)
    same(fl.image.Decode()(data), by_pillow(data))
    same(fl.image.Decode("RGBA")(data), by_pillow(data, "RGBA"))
    assert fl.image.Decode("L")(data).shape == (*size, 1)
    assert _codec.probe(data) == (format, *size)


@pytest.mark.parametrize(("format", "mode", "options"), KINDS)
def test_first_rows_are_those_of_the_whole(format, mode, options):
    data = saved(random_image(mode, 83, 5), format, **options)
    for shrink in 1, 2, 4, 8:
        whole = _codec.decode(data, shrink=shrink)
        for rows in range(1, len(whole) + 2, 1 if format == "JPEG" else 40):
            same(_codec.decode(data, rows=rows, shrink=shrink), whole[:rows])


@pytest.mark.parametrize("shrink", [2, 4, 8])
def test_shrinking_agrees_with_pillow(shrink):
    data = saved(random_image(), "JPEG")
    image = Image.open(io.BytesIO(data))
    image.draft("RGB", (31 // shrink, 45 // shrink))
    same(_codec.decode(data, shrink=shrink), np.array(image))
    assert _codec.decode(saved(random_image("RGB", 1, 3), "JPEG"), shrink=shrink).shape == (1, -(-3 // shrink), 3)


def test_ycck():
    data = patched(saved(random_image("CMYK"), "JPEG"), b"Adobe", 11, b"\2")
    same(fl.image.Decode()(data), by_pillow(data))


@pytest.mark.parametrize("ratio", [b"\x14", b"\x31"])
def test_unusual_chroma_ratios(ratio):
    data = saved(Image.new("RGB", (8, 8), "grey"), "JPEG", subsampling=2)
    data = patched(data, b"\xff\xc0", 11, ratio)
    same(fl.image.Decode()(data), by_pillow(data))


@pytest.mark.parametrize(("mode", "stored"), [("1", "L"), ("L", "L"), ("LA", "LA"), ("RGB", "RGB"), ("RGBA", "RGBA")])
def test_channels_as_stored(mode, stored):
    data = saved(random_image(mode), "PNG")
    same(fl.image.Decode(None)(data), by_pillow(data, stored))


@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_16_bits_are_scaled_or_kept(color_type, channels):
    samples = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), np.uint16)
    data = png(5, 7, 16, color_type, [line.astype(">u2").tobytes() for line in samples])
    high = (samples >> 8).astype(np.uint8)
    same(fl.image.Decode()(data), high[..., [0, 1, 2] if channels > 2 else [0, 0, 0]])
    same(fl.image.Decode(None)(data), samples)


@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (4, 2), (2, 3), (6, 4)])
def test_an_interlaced_png_keeps_16_bits(color_type, channels):
    samples = np.random.default_rng(0).integers(0, 65536, (9, 11, channels), np.uint16)
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    lines = [line for top, left, down, across in adam7 for line in samples[top::down, left::across]]
    data = png(9, 11, 16, color_type, [line.astype(">u2").tobytes() for line in lines], interlaced=1)
    same(fl.image.Decode(None)(data), samples)


def mask(format="PNG", **options):
    ids = np.random.default_rng(0).choice(np.array([0, 1, 7, 255], np.uint8), (9, 6, 1))
    image = Image.frombytes("P", (6, 9), ids.tobytes())
    image.putpalette(np.random.default_rng(1).bytes(768))
    return ids, saved(image, format, optimize=False, **options)


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF"])
@pytest.mark.parametrize("options", [{}, {"transparency": 7}])
def test_a_palette_image_gives_its_indices(format, options):
    ids, data = mask(format, **options)
    same(fl.image.Decode(None)(data), ids)


def test_indices_are_not_blended():
    ids, data = mask()
    ds = fl.from_arrays({"mask": [data]}).transform("mask", fl.image.Decode(None))
    same(ds.transform("mask", fl.image.Resize((3, 2), "nearest"))[0]["mask"], ids[1::3, 1::3])
    with pytest.raises(fl.SchemaError, match="nearest"):
        list(ds.transform("mask", fl.image.Pad(1), fl.image.Resize(4)))


def tiff(samples, order, compressed, more_tags=(), tile=None):
    height, width, channels = samples.shape
    tags = {256: [width], 257: [height], 258: [16], 259: [8 if compressed else 1], 262: [1 + (channels > 1)]}
    tags |= {277: [channels]} | ({338: [2]} if channels == 4 else {}) | dict(more_tags)
    rows, columns = (tile, tile) if tile else (3, width)
    padded = np.pad(samples, [(0, -height % rows if tile else 0), (0, -width % columns), (0, 0)])
    parts = [padded[y : y + rows, x : x + columns] for y in range(0, height, rows) for x in range(0, width, columns)]
    if 317 in tags:
        parts = [np.diff(part, axis=1, prepend=0) for part in parts]
    parts = [(zlib.compress if compressed else bytes)(part.astype(order + "u2").tobytes()) for part in parts]
    sizes = list(map(len, parts))
    offsets = np.cumsum([8, *sizes[:-1]]).tolist()
    tags |= {322: [tile], 323: [tile], 324: offsets, 325: sizes} if tile else {273: offsets, 278: [rows], 279: sizes}
    body, entries = b"".join(parts), b""
    for tag, values in sorted(tags.items()):
        entries += struct.pack(order + "HHII", tag, 4, len(values), 8 + len(body) if values[1:] else values[0])
        body += np.array(values, order + "u4").tobytes()
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return start + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compressed", [False, True])
def test_a_16_bit_tiff_keeps_its_values(channels, order, compressed):
    samples = np.random.default_rng(0).integers(0, 65536, (5, 7, channels), np.uint16)
    same(fl.image.Decode(None)(tiff(samples, order, compressed)), samples)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("tile", [None, 16])
def test_a_16_bit_color_tiff_in_any_layout(order, tile):
    samples = np.random.default_rng(0).integers(0, 65536, (19, 37, 4), np.uint16)
    for compressed, tags in (False, {}), (True, {}), (True, {317: [2]}):
        same(fl.image.Decode(None)(tiff(samples, order, compressed, tags, tile)), samples)
    same(fl.image.Decode(None)(tiff(samples, order, True, {338: [0]}, tile)), samples[..., :3])
    turned = tiff(samples, order, True, {274: [6]}, tile)
    same(fl.image.Decode(None)(turned), samples)
    same(fl.image.Decode(None, orient=True)(turned), np.rot90(samples, -1))
    with pytest.raises(fl.FeedlineError, match="premultiplied"):
        fl.image.Decode(None)(tiff(samples, order, True, {338: [1]}, tile))


@pytest.mark.parametrize("kind", [2, 3, 5, 6])
@pytest.mark.parametrize("most", [20, 255, 4095, 65535])
def test_netpbm_keeps_its_values(kind, most):
    dtype = np.dtype("u1" if most < 256 else "u2")
    samples = np.random.default_rng(0).integers(0, most + 1, (5, 7, 1 if kind in (2, 5) else 3), dtype)
    body = samples.astype(dtype.newbyteorder(">")).tobytes() if kind > 3 else " ".join(map(str, samples.flat)).encode()
    data = b"P%d\n# a comment\n7 5\n%d\n" % (kind, most) + body + b"\n"
    same(fl.image.Decode(None)(data), samples)
    assert np.abs(fl.image.Decode()(data) - samples / most * 255).max() <= 1
    with pytest.raises(fl.FeedlineError, match="cut short"):
        fl.image.Decode(None)(data[:-9])


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_16_bit_values_are_turned_batched_or_refused_but_never_wrapped(format):
    depths, exif = np.arange(0, 60000, 5000, np.uint16).reshape(3, 4), Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray(depths), format, exif=exif)
    same(fl.image.Decode(None, orient=True)(data)[..., 0], np.rot90(depths, -1))
    ds = fl.from_arrays({"image": [data] * 2}).transform("image", fl.image.Decode(None))
    assert ds.schema["image"].startswith("uint16")
    same(ds.batch(2)[0]["image"][1, ..., 0], depths)
    flip = fl.image.RandomFlip(1)
    found = ds.transform("image", lambda image: image.astype("float32"), flip)[0]["image"]
    same(found[..., 0], depths[:, ::-1].astype(np.float32))
    for step in flip, fl.image.Resize(2), fl.image.Rescale(), fl.image.ColorJitter(0.1), fl.image.Encode("png"):
        with pytest.raises(fl.SchemaError, match="uint16"):
            list(ds.transform("image", step))


@pytest.mark.parametrize("kind", ["zTXt", "iTXt", "iCCP"])
def test_large_png_metadata_is_sound_and_still_checked(kind):
    text, info, limit = "x" * (2 << 20), PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    (info.add_itxt if kind == "iTXt" else info.add_text)("Comment", text, zip=True)
    data = saved(random_image(), "PNG", **({"icc_profile": text.encode()} if kind == "iCCP" else {"pnginfo": info}))
    for mode in "RGB", None:
        same(fl.image.Decode(mode)(data), np.array(random_image()))
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK
    with pytest.raises(fl.FeedlineError, match="damaged"):
        fl.image.Decode()(patched(data, kind.encode(), 5, b"?"))


def test_deep_tiffs():
    samples = np.array([[0, 256, 65535]], np.uint16)
    assert fl.image.Decode()(saved(Image.fromarray(samples), "TIFF"))[0, :, 0].tolist() == [0, 1, 255]
    with pytest.raises(fl.FeedlineError, match="floating-point"):
        fl.image.Decode()(saved(Image.fromarray(samples.astype(np.float32)), "TIFF"))


def test_frames():
    frames = [random_image("P", seed=seed) for seed in range(3)]
    data = saved(frames[0], "GIF", save_all=True, append_images=frames[1:])
    expected = np.stack([frame.convert("RGB") for frame in frames])
    same(_codec.decode_frames(data), expected)
    same(fl.image.Decode()(data), expected[0])
    with pytest.raises(fl.FeedlineError, match="limit"):
        _codec.decode_frames(data, max_pixels=45 * 31 * 2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation_both_ways(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(random_image(), format, exif=exif)
    stored = by_pillow(saved(random_image(), format))
    tagged = Image.fromarray(stored)
    tagged.info["exif"] = exif.tobytes()
    for orient, expected in (False, stored), (True, np.array(ImageOps.exif_transpose(tagged))):
        same(fl.image.Decode(orient=orient)(data), expected)
        same(_codec.decode(data, orient=orient, rows=9), expected[:9])
        assert _codec.probe(data, orient=orient)[1:] == expected.shape[:2]


def test_unreadable_exif_counts_as_upright():
    data = saved(random_image(), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")
    same(_codec.decode(data, orient=True), by_pillow(saved(random_image(), "JPEG")))


ODDITIES = {
    "trailing bytes": lambda data: data + b"\0\xff\xd8trailer",
    "stray bytes in the header": lambda data: data.replace(b"\xff\xdb", b"abc\xff\xdb", 1),
    "stray bytes at the end": lambda data: data[:-2] + b"a" * 40 + END,
    "fill bytes": lambda data: data.replace(b"\xff\xda", b"\xff\xff\xff\xda", 1),
    "unknown JFIF version": lambda data: patched(data, b"JFIF", 5, b"\2"),
    "blank scan range": lambda data: patched(data, b"\xff\xda", 11, b"\0\0\0"),
    "bad colour profile": lambda data: data[:2] + b"\xff\xe2\0\x12ICC_PROFILE\0\5\1ab" + data[2:],
    "thumbnail": lambda data: data[:2] + b"\xff\xe1\0\x0a\xff\xd8\xff\xc0\0\0" + END + data[2:],
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("rows", [None, 8])
def test_harmless_oddities_pass_but_hide_no_cut(oddity, rows):
    clean = saved(random_image("RGB", 90, 90), "JPEG")
    odd = ODDITIES[oddity](clean)
    same(_codec.decode(odd, rows=rows), by_pillow(clean)[:rows])
    for cut in odd[:-200], odd[:800] + END:
        with pytest.raises(fl.FeedlineError, match="cut short or damaged"):
            _codec.decode(cut, rows=rows)


@pytest.mark.parametrize(("format", "mode", "options"), KINDS)
@pytest.mark.parametrize("rows", [None, 2])
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_a_cut_image_is_an_error(format, mode, options, rows):
    data = saved(random_image(mode), format, **options)
    last = len(data) - (1 if format == "JPEG" else 40)
    for size in [*range(32), *range(last, 32, -len(data) // 25)]:
        with pytest.raises(fl.FeedlineError):
            _codec.decode(data[:size], rows=rows)


def test_a_marker_among_the_unwanted_rows_is_an_error():
    data = saved(random_image("RGB", 90, 90), "JPEG")
    with pytest.raises(fl.FeedlineError, match="damaged"):
        _codec.decode(data[:-200] + b"\xff\xd3" + data[-198:], rows=2)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("format", FORMATS)
def test_random_damage_gives_pixels_or_our_error(format):
    clean, random = saved(random_image(), format), np.random.default_rng(1)
    for _ in range(200):
        data = bytearray(clean)
        data[random.integers(min(len(data), 700))] = random.integers(256)
        try:
            pixels = _codec.decode(bytes(data), orient=True, max_pixels=10**5)
        except fl.FeedlineError:
            continue
        assert pixels.dtype == np.uint8 and pixels.shape[2] == 3


def test_bad_images_are_named_or_skipped(tmp_path):
    good = saved(random_image(), "JPEG")
    path = tmp_path / "images.tfrecord"
    with fl.TFRecordWriter(path) as writer:
        for data in good, good[:-50], b"", b"<html>", saved(random_image(), "PCX"), good:
            writer.write({"image": data})
    dataset = fl.read_tfrecord(path, {"image": "bytes"}).transform("image", fl.image.Decode())
    with pytest.raises(fl.FeedlineError, match=r"(?s)(?=.*images\.tfrecord)(?=.*record 1).*cut short"):
        list(dataset)
    with pytest.warns(fl.errors.FeedlineWarning):
        assert len(list(dataset.skip_errors())) == 2


@pytest.mark.parametrize(("format", "mode", "options"), KINDS)
def test_the_pixel_limit_is_exact(format, mode, options):
    data = saved(random_image(mode), format, **options)
    assert _codec.decode(data, max_pixels=45 * 31).shape == (45, 31, 3)
    for read in _codec.probe, _codec.decode:
        with pytest.raises(fl.FeedlineError, match=r"45 x 31 pixels.*max_pixels"):
            read(data, max_pixels=45 * 31 - 1)


def test_huge_claims_are_refused():
    limit = Image.MAX_IMAGE_PIXELS
    for data in (
        png(60000, 60000, 8, 2, []),
        patched(saved(random_image(), "JPEG"), b"\xff\xc0", 5, struct.pack(">HH", 60000, 60000)),
        patched(saved(random_image(), "GIF"), b"GIF", 6, struct.pack("<HH", 60000, 60000)),
        patched(saved(random_image(), "BMP"), b"BM", 18, struct.pack("<II", 60000, 60000)),
        patched(saved(random_image("RGBA"), "WEBP"), b"VP8X", 12, (59999).to_bytes(3, "little") * 2),
    ):
        with pytest.raises(fl.FeedlineError, match="60000 x 60000 pixels"):
            fl.image.Decode()(data)
    assert limit == Image.MAX_IMAGE_PIXELS


def test_the_drop_ins_give_colors_for_a_palette():
    import feedline.compat.tensorflow as tf
    from feedline.compat.mindspore.dataset import vision

    _, data = mask()
    same(tf.io.decode_png(data).numpy(), by_pillow(data))
    same(vision.decode_image(data), by_pillow(data))
