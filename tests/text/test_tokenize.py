import copy
import os
import pickle
import subprocess
import sys

import pytest

import feedline as fl

tokenizers = pytest.importorskip("tokenizers")
TEXTS = ["the cat sat on the mat", "", "a dog <s> sat", "naïve 猫 " * 9, "the end"] * 5


def trained(size=60):
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = ["<unk>", "<s>", "</s>"]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    ends = [("<s>", 1), ("</s>", 2)]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    return tokenizer


def tokenized(tokenizer, texts=TEXTS, **options):
    return fl.from_arrays({"text": texts}).transform("text", fl.text.Tokenize(tokenizer, **options))


def ids(ds):
    return [row["text"].tolist() for row in ds]


@pytest.mark.parametrize("block_rows", [1, 7, None])
def test_the_ids_are_the_tokenizers_own_and_never_padded(block_rows, tune, tmp_path):
    tune(block_rows=block_rows)
    tokenizer = trained()
    expected = [tokenizer.encode(text).ids for text in TEXTS]
    tokenizer.enable_padding()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    for given in tokenizer, tmp_path, str(tmp_path / "tokenizer.json"):
        assert ids(ds := tokenized(given)) == expected
    assert ids(tokenized(tokenizer, [text.encode() for text in TEXTS])) == expected
    assert str(ds.schema["text"]) == "int64[?]" and tokenizer.padding
    assert fl.text.Tokenize(tokenizer)(TEXTS[0]).tolist() == expected[0]


def test_special_tokens_and_truncation():
    tokenizer = trained()
    bare = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS]
    assert ids(tokenized(tokenizer, add_special_tokens=False)) == bare
    assert ids(tokenized(tokenizer, max_length=5)) == [[1, *each[:3], 2] for each in bare]
    assert ids(tokenized(tokenizer, max_length=5, truncation_side="left")) == [[1, *each[-3:], 2] for each in bare]
    tokenizer.enable_truncation(4, direction="left")
    assert ids(tokenized(tokenizer)) == [tokenizer.encode(text).ids for text in TEXTS]
    assert ids(tokenized(tokenizer, truncation=False)) == [[1, *each, 2] for each in bare]


def test_copies_keep_how_special_tokens_in_the_text_are_read():
    tokenizer = trained()
    before = fl.text.Tokenize(tokenizer)
    tokenizer.encode_special_tokens = True
    step = fl.text.Tokenize(tokenizer)
    for each in step, pickle.loads(pickle.dumps(step)), copy.deepcopy(step):
        assert each(TEXTS[2]).tolist() == tokenizer.encode(TEXTS[2]).ids != before(TEXTS[2]).tolist()
        assert repr(each) == repr(step) != repr(before)


def test_transformers_tokenizers():
    transformers = pytest.importorskip("transformers")

    class Shouting(transformers.PreTrainedTokenizerFast):
        def __call__(self, texts, **options):
            return super().__call__([text.upper() for text in texts], **options)

    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=trained(), pad_token="<unk>", truncation_side="left")
    fast(TEXTS, padding=True, truncation=True, max_length=3)  # It leaves these settings in the Rust tokenizer.
    steps = set()
    for tokenizer in fast, Shouting(tokenizer_object=trained()), transformers.ByT5Tokenizer():
        tokenizer.model_max_length = 6
        for options in {}, {"add_special_tokens": False}, {"truncation": True}, {"truncation": True, "max_length": 4}:
            assert ids(tokenized(tokenizer, **options)) == tokenizer(TEXTS, **options)["input_ids"]
            steps.add(repr(fl.text.Tokenize(tokenizer, **options)))
    assert len(steps) == 12 and repr(fl.text.Tokenize(copy.deepcopy(tokenizer))) in steps
    tokenizer.add_tokens(["cat"])
    assert repr(fl.text.Tokenize(tokenizer)) not in steps


def test_states_and_cache_files_notice_another_tokenizer(tmp_path):
    path, small = tmp_path / "tokenizer.json", trained(25)
    trained().save(str(path))
    next(rows := iter(tokenized(path)))
    state, rest = rows.state_dict(), ids(rows)
    (rows := iter(tokenized(tokenizers.Tokenizer.from_file(str(path))))).load_state_dict(state)
    assert ids(rows) == rest == ids(tokenized(path).cache(tmp_path / "ids"))[1:]
    small.save(str(path))
    with pytest.raises(fl.PlanError, match="Tokenize"):
        iter(tokenized(path)).load_state_dict(state)
    assert ids(tokenized(path).cache(tmp_path / "ids")) == [small.encode(text).ids for text in TEXTS]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"text": 3}, "one str"),
        ({"other": 1}, "text"),
        ({"text": b"\xff"}, "UTF-8"),
        ({"text": "a\ud800"}, "surrogate"),
    ],
)
def test_a_bad_row_fails_alone(row, message):
    ds = fl.from_source([{"text": "the"}, row, {"text": "cat"}]).transform("text", fl.text.Tokenize(trained()))
    next(rows := iter(ds))
    with pytest.raises(fl.FeedlineError, match=message):
        next(rows)
    assert len(list(rows)) == 1


def test_bad_arguments_are_refused(save):
    random = trained()
    random.model.dropout = 0.1
    for tokenizer, options, error, message in [
        ("gpt2", {}, FileNotFoundError, "from_pretrained"),
        (save("{}", "vocab.json"), {}, fl.FeedlineError, "not a tokenizer.json"),
        (len, {}, TypeError, "Tokenize takes"),
        (random, {}, ValueError, "dropout"),
        (trained(), {"max_length": 2}, ValueError, "2 special tokens"),
        (trained(), {"truncation": True}, ValueError, "needs max_length"),
        (trained(), {"truncation": False, "max_length": 9}, ValueError, "truncation=False"),
    ]:
        with pytest.raises(error, match=message):
            fl.text.Tokenize(tokenizer, **options)


FORKING = """
import os, signal, sys
import feedline as fl
ds = fl.from_arrays({"text": ["the cat sat"] * 500}).transform("text", fl.text.Tokenize(sys.argv[1]))
expected = [row["text"].tolist() for row in ds]
if not os.fork():
    signal.alarm(30)
    os._exit([row["text"].tolist() for row in ds] != expected)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_does_not_wait_for_the_tokenizers_lost_threads(tmp_path):
    trained().save(path := str(tmp_path / "tokenizer.json"))
    subprocess.run(
        [sys.executable, "-c", FORKING, path], env=os.environ | {"TOKENIZERS_PARALLELISM": "true"}, check=True
    )
