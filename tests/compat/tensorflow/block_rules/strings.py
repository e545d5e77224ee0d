import numpy as np

import feedline.compat.tensorflow as tf

strings = tf.strings
WORDS = [b"oat", b"Rye", b"", "añ山".encode(), b"12", b"a/b"]
INITIALIZER = tf.lookup.KeyValueTensorInitializer(["oat", "12"], [0, 1], value_dtype=tf.int64)
TABLE, VOCABULARY = tf.lookup.StaticHashTable(INITIALIZER, -1), tf.lookup.StaticVocabularyTable(INITIALIZER, 5)


def words(*shape):
    return lambda rng: np.array(WORDS, object)[rng.integers(len(WORDS), size=shape or rng.integers(1, 5))]


def line(rng):
    return b" ".join(words()(rng))


def each_item(text):
    return (
        strings.length(text, "UTF8_CHAR"),
        strings.strip(strings.upper(text)),
        strings.regex_replace(text, "[aeiou]", r"<\0>", replace_global=False),
        strings.regex_full_match(text, r"\w+"),
        strings.to_hash_bucket_fast(text, 7),
        strings.substr(text, 0, 2),
        strings.to_number(tf.as_string(strings.length(text))),
        strings.unicode_transcode(text, "UTF-8", "UTF-16-BE"),
        strings.join(["<", text, text], "-"),
        strings.reduce_join(text, keepdims=True),
        TABLE[text],
        VOCABULARY[text],
    )


def pieces(text):
    split = strings.split(text)
    encoded = strings.unicode_encode(strings.unicode_decode(text, "UTF-8"), "UTF-8")
    return each_item(split), strings.ngrams(split, [1, 2]), strings.bytes_split(text), encoded


def along_axes(grid):
    return strings.reduce_join(grid, 0, separator="-"), strings.ngrams(grid, 2), strings.split(grid, "/").flat_values


def own_separator(text):
    return strings.split(text, strings.substr(text, 0, 1))


CASES = [
    *((each_item, make) for make in (line, words(), words(2, 3))),
    (pieces, line),
    (own_separator, line),
    (along_axes, words(2, 3)),
    (lambda text: strings.split(text, "/")[-1], line),
    (lambda text: strings.to_number(text), line),
]
