"""Whether two uses of one random dataset give the same elements."""

import tensorflow as tf

Dataset = tf.data.Dataset
ROWS = 40


def listed(dataset):
    return list(dataset.as_numpy_iterator())


def alike(pairs):
    return all(one == other for one, other in pairs.as_numpy_iterator())


def halves_alike(dataset):
    rows = listed(dataset)
    return rows[: len(rows) // 2] == rows[len(rows) // 2 :]


def sampled_alike(rows):
    marked = [rows.map(lambda x, side=side: (side, x)) for side in range(2)]
    mixed = listed(Dataset.sample_from_datasets(marked))
    return [x for side, x in mixed if side] == [x for side, x in mixed if not side]


def distinct_of_four(rows):
    pair = Dataset.zip((rows, rows))
    return len(set(zip(*(one + other for one, other in listed(Dataset.zip((pair, pair)))))))


USES = {
    "zip": lambda rows: alike(Dataset.zip((rows, rows))),
    "concatenate": lambda rows: halves_alike(rows.concatenate(rows)),
    "branches": lambda rows: alike(Dataset.zip((rows.map(lambda x: x + 0), rows.batch(3).unbatch().repeat()))),
    "choose": lambda rows: alike(Dataset.choose_from_datasets([rows, rows], Dataset.range(2).repeat(ROWS)).batch(2)),
    "sample": sampled_alike,
    "captured": lambda rows: alike(Dataset.zip((Dataset.range(1).flat_map(lambda _: rows), rows))),
    "as an element": lambda rows: alike(Dataset.zip((rows, Dataset.from_tensors(rows).flat_map(lambda each: each)))),
    "four times": distinct_of_four,
}


def under_each_seed(check):
    found = {}
    for name, global_seed, seed in (("none", None, None), ("own", None, 3), ("global", 1, None), ("both", 1, 3)):
        tf.random.set_seed(global_seed)
        found[name] = check(seed)
    tf.random.set_seed(None)
    return found


def in_each_use(make):
    return under_each_seed(lambda seed: {name: use(make(seed)) for name, use in USES.items()})


def shuffled(seed, again=True):
    return Dataset.range(ROWS).shuffle(ROWS, seed, again)


def noise(seed):
    return Dataset.range(ROWS).map(lambda _: tf.random.uniform([], seed=seed))


def with_itself(rows):
    return alike(Dataset.zip((rows, rows)))


def case_a_shuffle():
    return in_each_use(shuffled)


def case_a_shuffle_with_one_order():
    return in_each_use(lambda seed: shuffled(seed, again=False))


def case_a_random_map():
    return in_each_use(noise)


def case_random_numbers_and_samples():
    def check(seed):
        halves = [Dataset.range(ROWS), Dataset.range(ROWS, 2 * ROWS)]
        weights = Dataset.from_tensors([0.5, 0.5]).repeat()
        return [
            with_itself(rows)
            for again in (False, True)
            for rows in (
                Dataset.random(seed, again).take(ROWS),
                Dataset.sample_from_datasets(halves, None, seed, False, again),
                Dataset.sample_from_datasets(halves, weights, seed, False, again),
            )
        ]

    return under_each_seed(check)


def case_datasets_that_a_function_makes():
    def check(seed):
        outer = shuffled(seed)
        makers = lambda _: shuffled(seed), lambda _: noise(seed), lambda _: outer, lambda n: outer.skip(n)
        within = Dataset.range(1).flat_map(lambda _: Dataset.zip((shuffled(seed),) * 2))
        return [with_itself(Dataset.range(2).interleave(make, 2)) for make in makers], alike(within)

    return under_each_seed(check)


def case_two_live_iterators():
    def check(seed):
        rows = shuffled(seed)
        return all(one == other for one, other in zip(rows.as_numpy_iterator(), rows.as_numpy_iterator()))

    return under_each_seed(check)


def case_shuffles_with_one_seed_stay_paired():
    source = Dataset.range(4).interleave(lambda n: Dataset.range(10 * n, 10 * n + 10), 2)
    one, other = (source.map(lambda x: x + 0).shuffle(ROWS, seed=5) for _ in range(2))
    pairs = Dataset.zip((one, other))
    twice = Dataset.zip((pairs, pairs))
    return alike(pairs), alike(twice.map(lambda a, b: b)), alike(twice.map(lambda a, b: (a[0], b[0])))


def case_a_shuffle_in_a_graph():
    found = []
    for seed in None, 3:
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            rows = tf.compat.v1.data.Dataset.range(ROWS).shuffle(ROWS, seed)
            pairs = tf.compat.v1.data.make_one_shot_iterator(Dataset.zip((rows, rows)).batch(ROWS))
            one, other = session.run(pairs.get_next())
            found.append(bool((one == other).all()))
    return found
