"""`split(by=)` and `split(stratify=)`."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest

import feedline as fl

KEYED = pytest.mark.parametrize("keyed", [{"by": "user"}, {"stratify": "user"}], ids=["by", "stratify"])


def values(ds, name="id"):
    return [value for batch in ds.select(name).batch(1 << 16) for value in batch[name].tolist()]


def of(users):
    return fl.from_arrays({"id": np.arange(len(users)), "user": users, "other": np.zeros(len(users))})


USERS = np.random.default_rng(0).integers(40, size=300)


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.7, 0.2, 0.1], [0.2] * 5, [0.5, 0.0, 0.5], [1.0]])
def test_groups_stay_whole_and_parts_have_their_sizes(shares):
    users = np.random.default_rng(1).zipf(1.2, 20_000) % 3000
    users = users[users > 2][:10_000]
    parts = of(users).split(shares, seed=3, by="user")
    assert sorted(itertools.chain(*map(values, parts))) == list(range(10_000))
    assert sum(len(set(values(part, "user"))) for part in parts) == len(set(users))
    assert [len(part) for part in parts] == [round(share * 10_000) for share in shares]


def test_a_few_groups_come_as_near_as_they_can():
    rng = np.random.default_rng(2)
    for _ in range(20):
        sizes = rng.integers(1, 60, rng.integers(2, 8))
        _, small = of(np.repeat(np.arange(len(sizes)), sizes)).split([0.8, 0.2], by="user")
        sums = [sum(some) for count in range(1, len(sizes)) for some in itertools.combinations(sizes, count)]
        target = sizes.sum() - round(0.8 * sizes.sum())
        assert abs(len(small) - target) == min(abs(each - target) for each in sums)
    assert all(map(len, of(np.repeat(np.arange(12), [500] + [1] * 11)).split([0.1] * 10, by="user")))


def test_groups_do_not_depend_on_order_files_or_types(tmp_path):
    def held_out(ds, seed=0):
        return sorted(values(ds.split([0.7, 0.3], seed, by="user")[1]))

    ds = of(USERS)
    files = ds.shuffle(seed=5).write_parquet(tmp_path / "rows.parquet", shards=3)
    records = fl.read_tfrecord(ds.write_tfrecord(tmp_path / "rows", compression="gzip")).transform("id", np.squeeze)
    others = fl.read_parquet(files[::-1]), records, ds.shuffle(), of(USERS.astype("f4")), of(USERS.astype(str))
    assert all(held_out(other) == held_out(ds) for other in others)
    assert held_out(ds, 1) != held_out(ds) == held_out(ds, None)


def test_parts_are_pinned():
    assert values(of(np.arange(20) ** 2 % 37).split([0.8, 0.2], by="user")[1]) == [0, 3, 10, 16]
    assert values(of(np.arange(20) % 2).split([0.8, 0.2], stratify="user")[1]) == [4, 6, 11, 17]


def test_each_class_is_shared_to_within_one_row():
    rng = np.random.default_rng(3)
    for _ in range(60):
        users = rng.zipf(1.5, rng.integers(1, 300)) % rng.integers(1, 50)
        shares = rng.dirichlet(np.ones(rng.integers(1, 6)))
        sizes = [shares.tolist(), rng.multinomial(len(users), shares).tolist()][rng.integers(2)]
        parts = of(users).split(sizes, stratify="user")
        assert sorted(itertools.chain(*map(values, parts))) == list(range(len(users)))
        assert list(map(len, parts)) == list(map(len, of(users).split(sizes)))
        for part, size in zip(parts, sizes):
            found = Counter(values(part, "user"))
            assert all(abs(found[user] - rows * size / sum(sizes)) <= 1 for user, rows in Counter(users).items())


@KEYED
@pytest.mark.parametrize("kind", ["arrays", "parquet", "generator", "filtered", "made"])
def test_parts_shuffle_shard_and_resume(keyed, kind, tmp_path):
    files = of(USERS).write_parquet(tmp_path / "rows.parquet", shards=2)

    def part():
        ds = {
            "arrays": of(USERS),
            "parquet": fl.read_parquet(files),
            "generator": fl.from_source(lambda: iter(of(USERS))),
            "filtered": of(USERS).filter(fl.col("id") >= 0),
            "made": fl.read_parquet(files).drop("user").map(lambda row: {**row, "user": USERS[row["id"]]}),
        }[kind]
        return ds.shuffle(seed=0).split([0.7, 0.3], **keyed)[0]

    expected, ds = values(of(USERS).split([0.7, 0.3], **keyed)[0]), part()
    first, second = values(ds), values(ds)
    assert first != second and sorted(first) == sorted(second) == expected
    assert kind in ("generator", "filtered") or (len(ds) == len(expected) and ds[150]["id"] in expected)
    old = [iter(part().shard(rank, 2, even="exact")) for rank in range(2)]
    seen = [row["id"] for rows in old for row in itertools.islice(rows, 17)]
    states = json.loads(json.dumps([rows.state_dict() for rows in old]))
    for rank in range(3):
        (rows := iter(part().shard(rank, 3, even="exact"))).load_state_dict(states)
        seen += [row["id"] for row in rows]
    assert sorted(seen) == expected
    with pytest.raises(fl.PlanError, match="another pipeline"):
        iter(of(USERS).split([0.7, 0.3])[0]).load_state_dict(iter(of(USERS).split([0.7, 0.3], **keyed)[0]).state_dict())


@KEYED
def test_only_the_column_is_read_to_decide(keyed, tmp_path):
    (tmp_path / "rows.csv").write_text("who,x\n" + "".join(f"{user},oops\n" for user in USERS))
    unreadable = fl.read_csv(tmp_path / "rows.csv", {"who": "int64", "x": "int64"}).rename(who="user")
    undecodable = fl.from_arrays({"user": USERS, "image": [b"no image"] * 300}).transform("image", fl.image.Decode())
    for ds in unreadable, undecodable, fl.concat(undecodable, undecodable)[:300]:
        assert list(map(len, ds.split([0.7, 0.3], **keyed))) == [210, 90]


def test_rows_without_a_value_are_one_group():
    ds = fl.from_source([{"id": i} | [{}, {"user": None}, {"user": f"u{i}"}, {"user": i}][i % 4] for i in range(40)])
    missing = {i for i in range(40) if i % 4 < 2}
    assert sorted(len(missing & set(values(part))) for part in ds.split([0.5, 0.5], by="user")) == [0, 20]


def test_what_cannot_be_split():
    ds, halves = of(USERS), [0.5, 0.5]
    failing = ds.map(lambda row: {"user": 1 // int(row["id"] - 5) + row["user"]})
    for error, message, call in [
        (TypeError, r"split\(\[0.8, 0.2\], by='user'\).*filter", lambda: ds.split(by="user")),
        (TypeError, "one column", lambda: ds.split(halves, by=["user", "id"])),
        (ValueError, "not both", lambda: ds.split(halves, by="user", stratify="id")),
        (fl.SchemaError, "no column 'who'", lambda: ds.split(halves, by="who")),
        (fl.SchemaError, "no column 'who'", lambda: len(ds.map(dict).split(halves, stratify="who")[0])),
        (fl.SchemaError, "record 0.*array of 2", lambda: len(of(np.eye(2)).split(halves, by="user")[0])),
        (fl.PlanError, "add up to 3,", lambda: ds.split([1, 2], stratify="user")),
        (fl.PlanError, "only 1 distinct value", lambda: len(ds.split(halves, by="other")[0])),
        (fl.PlanError, "before batch", lambda: ds.batch(2).split(halves, by="user")),
        (fl.PlanError, "before shard", lambda: ds.shard(0, 2).split(halves, by="user")),
        (fl.FeedlineError, "skip_errors", lambda: list(failing.split(halves, by="user")[0])),
    ]:
        with pytest.raises(error, match=message):
            call()
    with pytest.warns(fl.FeedlineWarning):
        assert sum(len(list(part)) for part in failing.skip_errors().split(halves, by="user")) == 299
