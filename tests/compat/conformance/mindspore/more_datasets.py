"""Less common arguments of datasets and samplers, settings, and Tensors. Recorded from MindSpore 2.10."""

import numpy as np

import mindspore as ms
import mindspore.dataset as ds
import mindspore.dataset.engine as de
from mindspore import context
from mindspore import dtype as mstype
from mindspore.common.tensor import Tensor
from mindspore.dataset.engine.datasets import Dataset


def numbers(count, **options):
    return de.GeneratorDataset([np.array(n) for n in range(count)], ["n"], **{"shuffle": False, **options})


def counting(count):
    return (np.array(n) for n in range(count))


def epochs(dataset, count=2):
    rows = dataset.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[row[0].tolist() for row in rows] for _ in range(count)]


def sized(dataset):
    return dataset.get_dataset_size(), epochs(dataset, 1)


def sampled(dataset, sampler):
    dataset.use_sampler(sampler)
    return sized(dataset)


def case_padded_batch_takes_a_size_function():
    runs = ds.GeneratorDataset([np.arange(n) for n in (1, 2, 3, 1)], "n", shuffle=False)
    return epochs(runs.padded_batch(lambda info: info.get_batch_num() + 1, pad_info={}))


def case_per_batch_map_returns_lists_or_whole_arrays():
    forms = [lambda x, _: [n + 1 for n in x], lambda x, _: np.array(x) * 2, lambda x, _: (np.array(3),)]
    return [sized(numbers(4).batch(2, per_batch_map=form)) for form in forms]


def case_batch_info_counts_the_epochs_of_each_iterator():
    dataset = numbers(2).batch(1, per_batch_map=lambda x, info: ([np.array(info.get_epoch_num())],)).repeat(2)
    return epochs(dataset), epochs(dataset)


def case_joined_datasets_are_sharded_without_padding():
    return [sampled(numbers(5) + numbers(3) + numbers(2), ds.DistributedSampler(3, n, False)) for n in range(3)]


def case_parts_of_a_split_take_samplers():
    samplers = ds.DistributedSampler(3, 2, False), ds.SequentialSampler(1, 2)
    return [sampled(numbers(10).split([0.8, 0.2], False)[0], sampler) for sampler in samplers]


def case_an_endless_repeat_has_the_size_of_one_round():
    return [each.get_dataset_size() for each in (numbers(6).repeat(), numbers(6).repeat().batch(2))]


def case_facts_pass_through_operations():
    found = numbers(4), numbers(4, shuffle=True), numbers(4).shuffle(2), numbers(4, num_shards=2, shard_id=0)
    return [(each.batch(2).is_shuffled(), each.batch(2).is_sharded(), isinstance(each, Dataset)) for each in found]


def case_a_generator_object_serves_every_epoch():
    dataset = ds.GeneratorDataset(counting(3), "n")
    return dataset.get_dataset_size(), epochs(dataset)


def case_a_schema_names_the_columns_of_a_generator():
    schema = ds.Schema()
    schema.add_column("a", mstype.int64, [])
    dataset = ds.GeneratorDataset([[np.array(1)]], schema=schema)
    return dataset.get_col_names(), sized(dataset)


def case_batch_sampler_and_collate_fn():
    how = {"shuffle": None, "batch_sampler": [[0, 1], [4], [2, 3, 5]]}
    return sized(numbers(6, **how)), sized(numbers(6, **how, collate_fn=lambda column: (np.array(sum(column)),)))


def case_distributed_offset_moves_the_first_row():
    samplers = [ds.DistributedSampler(3, n, False, offset=offset) for offset in (0, 2) for n in range(3)]
    return [sized(numbers(10, shuffle=None, sampler=sampler)) for sampler in samplers]


def case_map_skips_or_replaces_failed_rows_when_told_to():
    def outcome(mode):
        ds.config.set_error_samples_mode(mode)
        try:
            return epochs(numbers(6).map(lambda n: np.array([None, 1, 2, None, 4, 5][n] + 0)), 1)
        finally:
            ds.config.set_error_samples_mode(ds.config.ErrorSamplesMode.RETURN)

    return outcome(ds.config.ErrorSamplesMode.SKIP), outcome(ds.config.ErrorSamplesMode.REPLACE)


def case_callbacks_hear_of_epochs_and_steps():
    heard = []

    class Listener(ds.DSCallback):
        def ds_epoch_begin(self, run):
            heard.append((run.cur_epoch_num, run.cur_step_num_in_epoch, run.cur_step_num))

        ds_step_begin = ds_epoch_begin

    return epochs(numbers(3).map(lambda n: n, callbacks=Listener(2))), sorted(heard)


def case_settings_are_remembered():
    context.set_context(mode=context.PYNATIVE_MODE)
    ds.config.set_enable_watchdog(False)
    return ms.get_context("mode"), ds.config.get_enable_watchdog(), ds.config.get_callback_timeout()


def case_bytes_stay_arrays_and_text_types_have_no_width():
    dataset = ds.GeneratorDataset([(np.array(b"ab"), np.array("ab"))], ["raw", "text"])
    return [type(each).__name__ for each in next(iter(dataset))], [str(each) for each in dataset.output_types()]


def printed(*arrays):
    return [text for array in arrays for text in (repr(Tensor(np.array(array))), str(Tensor(np.array(array))))]


def case_scalars_print():
    return printed(1, 1.5, 3.0, 1e10, np.float32(1 / 3), True, "ab")


def case_vectors_print():
    return printed([-1, 200], [1.5], [True, False], ["a", "bc"], [np.nan, np.inf], np.ones(2, "f2"), np.uint8([1, 20]))


def case_empty_tensors_print():
    return printed([], np.zeros((2, 0)))


def case_large_tensors_print():
    vectors = np.arange(40), np.arange(14.0), np.ones(30, bool), np.arange(2000), np.ones(25, "f2")
    return printed(*vectors, np.arange(100).reshape(10, 10), np.arange(14).reshape(7, 1, 2), np.eye(2, 8))


def case_iterated_tensors_print():
    arrays = np.array(1 / 3), np.array(3.0), np.array(True), np.arange(40), np.arange(2000.0), np.eye(8, dtype="f4")
    dataset = ds.GeneratorDataset([arrays], list("abcdef"))
    return [repr(next(iter(dataset.create_tuple_iterator(do_copy=copy)))) for copy in (False, True)]


def case_tensor_methods():
    t = Tensor(np.array([[1, 2], [3, 4]], np.int32))
    reduced = t.sum(), t.max(), t.max(1), t.max(axis=1), t.argmax(1), t.float().mean(), (t == 1).sum()
    return reduced, t / 2, t * 1.5, t.T, t.long(), t.view(-1), t.unsqueeze(0), t.flatten(), t.numel()


def refuses_concat_of_other_types():
    epochs(numbers(2) + numbers(2).map(lambda n: n.astype("int32")))


def refuses_concat_of_other_ranks():
    epochs(numbers(2) + numbers(2).batch(2))


def refuses_a_shuffling_shard_of_joined_datasets():
    (numbers(2) + numbers(2)).use_sampler(ds.DistributedSampler(2, 0))


def refuses_to_split_a_shard():
    numbers(8, num_shards=2, shard_id=0).split([2, 2])


def refuses_a_start_past_the_end():
    epochs(numbers(3, shuffle=None, sampler=ds.SequentialSampler(5)))


def refuses_an_unknown_argument():
    numbers(3).batch(2, colour=1)


def refuses_none_as_a_value():
    epochs(ds.GeneratorDataset([(None,)], "n"))
