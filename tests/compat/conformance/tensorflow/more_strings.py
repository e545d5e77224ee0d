"""String operations and lookup tables, at their edges."""

from pathlib import Path

import numpy as np
import tensorflow as tf

strings, lookup = tf.strings, tf.lookup
LINES = ["the tide  turns ", "", "añ山 12", "a,b,,c"]


def words():
    return strings.split(["a b c", "", "d"])


def each(function, elements=LINES):
    return list(tf.data.Dataset.from_tensor_slices(elements).map(function))


def from_file(data, key=(tf.string, -2), value=(tf.int64, -1), default=-1, **options):
    # TensorFlow shares one table among all that name the same file.
    name = f"{data.hex()}.txt"
    Path(name).write_bytes(data)
    return lookup.StaticHashTable(lookup.TextFileInitializer(name, *key, *value, **options), default)


def case_split_edges():
    texts = [" a b  c ", "a ", "", "a b ", " ", ",", "a,,b,", "a\x0bb\x1cc\0"]
    return [strings.split(texts, sep, most).to_list() for sep in (None, "", ",", ",,") for most in (-1, 0, 1, 2)]


def case_split_of_higher_ranks():
    grid = [["a b", "c"], ["", "de f"]]
    results = strings.split(grid), strings.bytes_split(grid), strings.unicode_split(words(), "UTF-8")
    return [(result.to_list(), result.shape.as_list()) for result in results]


def case_sparse_split_takes_each_byte_as_a_delimiter():
    split = tf.compat.v1.string_split
    texts = ["a,b;;c] d", "", ";"]
    results = split(texts), split(texts, ",;]"), split(texts, ",;", skip_empty=False), split(texts, delimiter="")
    return [(result.indices, result.values, result.dense_shape) for result in results]


def case_a_label_from_a_path():
    return each(lambda path: strings.split(path, "/")[-2], ["a/fern/1.png", "/b/c/moss/2.png"])


def case_substr():
    return (
        strings.substr("abc", [3, -3, 1, -1], [1, -1, -2, 5]),
        strings.substr("añ山", [0, 1, -1, 3, -2], [2, -1, 1, 1, 9], unit="UTF8_CHAR"),
        strings.substr([["abc", "de"], ["fg", "hij"]], [1, 0], [1, 2]),
        strings.substr(words(), 0, 1).to_list(),
    )


def refuses_a_substr_past_the_end():
    strings.substr("abc", 4, 1)


def case_patterns_are_re2():
    texts = ["Añ山 x_1\n", "concat cat", "", b"a\xffb", "a.b<br />"]
    edits = [(r"\w+$", "#"), (r"\pL", r"\0\0"), (r"\bcat", r"\\"), ("x*", "-"), (r"\Q.\E|(?i)(A)", r"<\1>"), (".", "")]
    replaced = [strings.regex_replace(texts, *edit, replace_global=every) for edit in edits for every in (True, False)]
    return replaced, [strings.regex_full_match(texts, pattern) for pattern in (".*", "(?s).*", "con|concat cat", "")]


def refuses_a_lookahead():
    strings.regex_replace("a", "(?=a)", "")


def case_numbers_from_strings():
    floats = ["0x1A", "+1", "inf", "-Infinity", "1e50", "1.", ".5", " 1\n", "1.00000005960464477539062500001"]
    return strings.to_number(floats), strings.to_number(["+1", "007", " -2\n"], tf.int32), strings.to_number([])


def refuses_underscores_in_a_number():
    strings.to_number("1_0", tf.int32)


def refuses_a_number_too_large():
    strings.to_number("2147483648", tf.int32)


def refuses_an_empty_number():
    strings.to_number(["1", ""])


def case_as_string():
    values = [1.5, 1234567.0, -1e-7, np.nan, -np.inf]
    styles = {}, {"scientific": True}, {"shortest": True}, {"width": 7, "precision": 1, "fill": "0"}, {"fill": "+"}
    others = tf.as_string([True, False]), tf.as_string(["a"], width=3), tf.as_string(3, width=3, fill="-")
    return [tf.as_string(values, **style) for style in styles], others


def case_format():
    cube = np.arange(28, dtype=np.int32).reshape(2, 7, 2)
    inputs = [tf.constant(value) for value in (cube, [[1.5, 1e10, 1 / 3]], "é\n", ["a'\x01", "b"], True)]
    return [strings.format("{} {} {}|{} {}", inputs, summarize=count) for count in (1, 3, -1)]


def case_reduce_join():
    grid = [["a", "b"], ["c", "d"]]
    dense = [
        strings.reduce_join(grid, axis, keep, "-") for axis in (None, 0, -1, [0, 1], [1, 0]) for keep in (False, True)
    ]
    return dense, strings.reduce_join(words(), -1, separator="+"), strings.reduce_join(words())


def case_join_of_ragged_tensors():
    return strings.join([words(), words(), "!"], "-").to_list()


def refuses_to_join_different_shapes():
    strings.join([["a"], ["b", "c"]])


def case_ngrams():
    options = (
        {"ngram_width": [1, 3], "pad_values": ("<", ">")},
        {"ngram_width": 3, "preserve_short_sequences": True},
        {"ngram_width": 4, "pad_values": "_", "padding_width": 1, "preserve_short_sequences": True},
    )
    dense = strings.ngrams([["a", "b"], ["c", "d"]], 2), each(lambda line: strings.ngrams(strings.split(line), 2, "_"))
    return [strings.ngrams(words(), **option).to_list() for option in options], dense


def case_bad_characters():
    text, codes = b"a\xff\xe5\xb1b\x01\xed\xa0\x80\xef\xbf\xbd", [97, 0xD800, 0x110000, -1, 0x1F600]
    return [
        (
            strings.unicode_decode(text, "UTF-8", errors, 63, True),
            strings.unicode_split(text, "UTF-8", errors),
            strings.unicode_encode(codes, "UTF-16-BE", errors),
            strings.unicode_transcode(text, "UTF-8", "UTF-32-BE", errors),
        )
        for errors in ("replace", "ignore")
    ]


def case_other_encodings():
    return (
        strings.unicode_decode([b"\0a", b"\xff\xfea\0"], "UTF-16").to_list(),
        strings.unicode_transcode(b"\xe9", "latin1", "UTF-8"),
        strings.unicode_transcode(b"\0a", "UTF-16-BE", "UTF-8"),
        strings.unicode_encode(strings.unicode_decode(LINES, "UTF-8"), "UTF-8"),
    )


def refuses_bad_characters_when_strict():
    strings.unicode_decode(b"\xff", "UTF-8", errors="strict")


def case_hash_buckets():
    return strings.to_hash_bucket_fast([bytes(range(255, 255 - size, -1)) for size in range(0, 250, 7)], 2**62 + 1)


def case_vocabulary_tables_hash_unknown_keys():
    table = lookup.StaticVocabularyTable(lookup.KeyValueTensorInitializer(["a", "the"], [1, 0], None, tf.int64), 50)
    numbers = lookup.StaticVocabularyTable(lookup.KeyValueTensorInitializer([5], [9], tf.int64, tf.int64), 100)
    found = each(lambda line: table.lookup(strings.split(line))), table[words()].to_list()
    return found, table.size(), numbers[tf.constant([5, 6, -77], tf.int64)]


def case_tables_from_files():
    keys = tf.constant(["a", "b c", "d"])
    return (
        from_file(b"a\r\nb c\r\nd")[keys],
        from_file(b"a\nb c\nd\n", vocab_size=2, value_index_offset=5)[keys],
        from_file(b"1.5,a\n2,d\n", (tf.string, 1), (tf.float32, 0), 0.0, delimiter=",")[keys],
        from_file(b"a\nb\n", (tf.int64, -1), (tf.string, -2), "?")[tf.constant([1, 2], tf.int64)],
    )


def refuses_a_word_listed_twice():
    from_file(b"a\nb\na\n")


def refuses_a_blank_line_in_a_vocabulary():
    from_file(b"a\n\nb\n")


def refuses_keys_of_another_type():
    from_file(b"a\n").lookup(tf.constant(1))
