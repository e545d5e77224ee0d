"""Pre-train a tiny language model on documents in jsonl.zst files.

    torchrun --nproc-per-node 2 examples/pretraining.py build/pretraining

Kill it at any moment, and run it again with any number of processes, or with plain `python`.
docs/recipes/pretraining.md explains it.
"""

import random

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import nn
from training_loop import make_once, start, train

import feedline as fl

LENGTH, END = 128, "<|end|>"


def pipeline(files, tokenizer, batch_size):
    return (
        fl.read_jsonl(files, {"text": "str"})
        .shuffle(seed=0)
        .transform("text", fl.text.Tokenize(tokenizer))
        .rename({"text": "tokens"})
        .pack("tokens", LENGTH, method="best_fit", eos=tokenizer.token_to_id(END))
        .batch(batch_size)
        .to_torch()
    )


class LanguageModel(nn.Module):
    def __init__(self, vocabulary_size, width=32, heads=2):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary_size, width), nn.Embedding(LENGTH, width)
        self.layer = nn.TransformerEncoderLayer(width, heads, 2 * width, dropout=0, batch_first=True)
        self.head, self.heads = nn.Linear(width, vocabulary_size), heads

    def forward(self, tokens, positions, visible):
        hidden = self.tokens(tokens) + self.positions(positions)
        return self.head(self.layer(hidden, ~visible.repeat_interleave(self.heads, 0)))


def loss_of(model, batch):
    tokens, segments = batch["tokens"], batch["segment_ids"]
    # A token attends only to itself and to the earlier tokens of its own document.
    visible = (segments[:, :, None] == segments[:, None, :]).tril()
    scores = model(tokens, batch["positions"], visible)
    # It predicts the next token, unless that is padding or starts another document.
    counted = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
    return nn.functional.cross_entropy(scores[:, :-1][counted], tokens[:, 1:][counted])


def train_tokenizer(files, folder):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[END], initial_alphabet=alphabet, show_progress=False)
    sample = fl.read_jsonl(files, {"text": "str"}).take(10_000)
    tokenizer.train_from_iterator((row["text"] for row in sample), trainer)
    tokenizer.save(str(folder / "tokenizer.json"))


def make_stories(folder):
    rng = random.Random(0)
    animals, verbs = ["fox", "heron", "otter", "badger", "hare"], ["finds", "hides", "paints", "drops", "counts"]
    things, places = ["apples", "stones", "boats", "letters"], ["river", "barn", "bridge", "market"]

    def sentence():
        return f"The {rng.choice(animals)} {rng.choice(verbs)} {rng.choice(things)} by the {rng.choice(places)}."

    # Most stories are short, and a few are longer than a packed row.
    stories = [" ".join(sentence() for _ in range(1 + int(rng.expovariate(0.25)))) for _ in range(3000)]
    fl.from_arrays({"text": stories}).write_jsonl(folder / "stories.jsonl.zst", shards=4)


def main():
    args = start(__doc__, data='a pattern of JSON Lines files whose objects have a "text"', batch_size=12)
    files = args.data or make_once(args.folder / "data", make_stories) / "*.jsonl.zst"
    folder = make_once(args.folder / "tokenizer", lambda folder: train_tokenizer(files, folder))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    model = LanguageModel(tokenizer.get_vocab_size())
    train(model, loss_of, pipeline(files, tokenizer, args.rank_batch_size), args, learning_rate=0.01)


if __name__ == "__main__":
    main()
