"""More general and text transforms. Recorded from MindSpore 2.10."""

from pathlib import Path

import numpy as np

import mindspore as ms
import mindspore.dataset as ds
from mindspore.dataset import text, transforms
from mindspore.dataset.transforms import Relational

PIECES = ["[UNK]", "[CLS]", "un", "##do", "##ne", "done", "é", "海", ",", "cafe"]
LINES = [
    "Undone, café 海天!",
    "",
    "  ",
    "a$b\tc\x01d\u200be €5 ｘ\xadY",
    "don't—stop… ß İ 한 が",
    "\U00020000\u3400x ①",
]


def mapped(operations, *items, outputs=None):
    dataset = ds.GeneratorDataset([np.asarray(item) for item in items], ["x"], shuffle=False)
    return list(dataset.map(operations, "x", outputs).create_tuple_iterator(num_epochs=1, output_numpy=True))


def with_offsets(tokenizer, *lines):
    return mapped(tokenizer, *lines, outputs=["token", "start", "end"])


def case_casts_wrap_and_take_names():
    return mapped(transforms.TypeCast(ms.uint8), [300, -1], [2]), transforms.TypeCast("int32")(np.array(1.5))


def case_one_hot_drops_axes_of_one():
    return mapped(transforms.OneHot(3), [[1], [2]], [0], 2), mapped(transforms.OneHot(1), [0, 0], 0)


def case_one_hot_after_batching():
    dataset = ds.GeneratorDataset([np.array(n, np.int32) for n in range(3)], ["x"], shuffle=False).batch(2)
    return list(dataset.map(transforms.OneHot(3)).create_tuple_iterator(output_numpy=True))


def case_pad_end_casts_its_value_and_keeps_scalars():
    return mapped(transforms.PadEnd([2], 1.5), [7], 3), mapped(transforms.PadEnd([2]), ["a"], ["b", "c", "d"])


def case_slice_keeps_axes_and_crosses_lists():
    choices = [(-1,), ([0, 1], [1, 0]), (None, 0), (...,), (True, slice(1, 2))]
    return [mapped(transforms.Slice(*choice), [[1, 2], [3, 4]]) for choice in choices]


def case_mask_compares_numbers_and_text():
    numbers = [mapped(transforms.Mask(how, 2.5, ms.int32), [1, 2, 3]) for how in Relational]
    return numbers, mapped(transforms.Mask(Relational.NE, "a"), ["a", "b"]), mapped(transforms.Fill("xyz"), ["a"])


def case_duplicate_and_unique_give_several_columns():
    twice = mapped(transforms.Duplicate(), [1, 2], outputs=["x", "y"])
    return twice, mapped(transforms.Unique(), [[3, 1], [3, 2]], outputs=["x", "place", "count"])


def case_random_lists_reach_every_outcome():
    def outcomes(transform):
        return sorted({tuple(row[0].tolist()) for row in mapped(transform, *[[1]] * 60)})

    fill, pad = transforms.Fill(5), transforms.PadEnd([2])
    kinds = transforms.RandomApply, transforms.RandomChoice, transforms.RandomOrder
    never, always = transforms.RandomApply([fill], 0.0), transforms.RandomApply([fill], 1.0)
    return [outcomes(kind([fill, pad])) for kind in kinds], outcomes(never), outcomes(always)


def case_vocab_answers_for_unknown_and_single_items():
    vocab = text.Vocab.from_list(PIECES)
    ids = [vocab.tokens_to_ids(tokens) for tokens in ("zz", ["un"], np.array(["un", "zz"]), [])]
    return ids, vocab.ids_to_tokens(99), vocab.ids_to_tokens([1])


def case_vocab_file_keeps_spaces_and_blank_lines():
    Path("words.txt").write_text("a b\n\n c \nd,e;f\ng;h\n\u2028\nlast", encoding="utf-8")
    return [sorted(text.Vocab.from_file("words.txt", cut, None, ["x"], False).vocab().items()) for cut in ("", ";,")]


def case_vocab_from_a_column_of_single_strings():
    Path("lines.txt").write_text("b\na\nb\n")
    return sorted(
        text.Vocab.from_dataset(ds.TextFileDataset("lines.txt"), ["text"], (1, 5), 5, ["x"], True).vocab().items()
    )


def case_simple_tokenizers_give_byte_offsets():
    kinds = text.WhitespaceTokenizer, text.UnicodeCharTokenizer
    lines = " é b\x1cc\x85d\xa0e", " ", ""
    return [(with_offsets(kind(True), *lines), mapped(kind(), *lines)) for kind in kinds]


def case_regex_tokenizer_keeps_some_delimiters():
    return with_offsets(text.RegexTokenizer(r"\s+|,|\p{Han}", r",|\p{Han}", True), "a, é海 b", "  ")


def case_basic_tokenizer_under_each_option():
    options = [{}, {"lower_case": True}, {"keep_whitespace": True}, {"normalization_form": text.NormalizeForm.NFKC}]
    return [with_offsets(text.BasicTokenizer(with_offsets=True, **each), *LINES) for each in options]


def case_basic_tokenizer_can_preserve_markers():
    tokenizers = text.BasicTokenizer(), text.BasicTokenizer(True, preserve_unused_token=False)
    return [mapped(tokenizer, "[CLS] A[SEP]b [Mask] [PAD]") for tokenizer in tokenizers]


def case_wordpiece_takes_the_longest_pieces():
    vocab = text.Vocab.from_list(PIECES)
    options = [{}, {"unknown_token": ""}, {"max_bytes_per_token": 4}, {"suffix_indicator": ""}]
    return [mapped(text.WordpieceTokenizer(vocab, **each), ["undone", "édo", "unx", ""], "done") for each in options]


def case_bert_goes_from_text_to_padded_ids():
    vocab = text.Vocab.from_list(PIECES)
    steps = [text.BertTokenizer(vocab, lower_case=True), text.Truncate(5), text.AddToken("[CLS]")]
    ids = mapped([*steps, text.Lookup(vocab, "[UNK]"), transforms.PadEnd([7], -1)], *LINES)
    return ids, with_offsets(text.BertTokenizer(vocab, with_offsets=True), "é undone zz [CLS]")


def case_strings_are_rewritten():
    forms = [text.NormalizeUTF8(form) for form in text.NormalizeForm]
    replacements = [text.RegexReplace(r"(\p{Ll})", r"<$1\$\\\n>", every) for every in (False, True)]
    return [mapped(transform, *LINES) for transform in (text.CaseFold(), *forms, *replacements)]


def case_python_tokenizer_calls_a_function():
    return mapped(text.PythonTokenizer(str.split), "a b", "c")


def case_ngrams_and_windows():
    grams = [text.Ngram([1, 3], ("_", 1), ("$", 5), "-"), text.Ngram([3, 2])]
    return [mapped(gram, ["a", "b"]) for gram in grams], mapped(text.SlidingWindow(2), [1, 2, 3], [1], ["a", "b"])


def case_to_number_reads_the_start():
    return mapped(text.ToNumber(ms.int32), ["1", " -2", "3.7", "4x"]), mapped(text.ToNumber(ms.float32), "1e3", ".5x")


def case_pairs_are_truncated_longest_first():
    sizes = [(3, 3), (1, 5), (5, 1), (1, 1), (2, 4)]
    return [text.TruncateSequencePair(most)(np.arange(a), np.arange(b)) for most in (3, 4) for a, b in sizes]


def case_matrices_are_cut_and_extended_along_their_rows():
    return mapped([text.Truncate(1), text.AddToken("x", begin=False)], [["a", "b"], ["c", "d"]])


def case_text_and_bytes_convert():
    return text.to_str(np.array([b"a"])), text.to_bytes(np.array("é"))


def refuses_a_float_label():
    mapped(transforms.OneHot(3), 1.0)


def refuses_a_number_as_the_pad_of_text():
    mapped(transforms.PadEnd([2], 0), ["a"])


def refuses_a_number_too_large_for_its_type():
    mapped(text.ToNumber(ms.int8), "300")


def refuses_a_repeated_token():
    text.Vocab.from_list(["a"], ["a"])


def refuses_to_tokenize_a_vector():
    mapped(text.WhitespaceTokenizer(), ["a b"])


def refuses_an_empty_compose():
    transforms.Compose([])
