"""Import lines and habits of model repositories. Recorded from MindSpore 2.10."""

from pathlib import Path

import numpy as np

import mindspore as ms
import mindspore.dataset as ds


def numbers(count=10):
    return ds.GeneratorDataset([np.array(number) for number in range(count)], ["x"], shuffle=False)


def case_a_stated_size_is_reported_and_leaves_the_rows():
    batches = numbers().batch(2)
    batches.dataset_size = 3
    return batches.get_dataset_size(), len(batches), sum(1 for _ in batches), batches.repeat(2).get_dataset_size()


def case_size_attributes():
    batches = numbers().batch(2)
    return batches.dataset_size, batches.get_dataset_size(), batches.dataset_size, batches.batch_size


def case_classes_of_stages():
    from mindspore.dataset.engine.datasets import BatchDataset, MapDataset, MappableDataset, RepeatDataset

    stages = numbers(), numbers().map(abs), numbers().batch(2), numbers().repeat(2), numbers().take(2)
    kinds = MappableDataset, MapDataset, BatchDataset, RepeatDataset
    return [[isinstance(stage, kind) for kind in kinds] for stage in stages]


def case_long_import_paths():
    from mindspore.common.seed import set_seed
    from mindspore.dataset.core.config import get_seed
    from mindspore.dataset.engine.datasets_standard_format import MindDataset
    from mindspore.dataset.engine.datasets_user_defined import GeneratorDataset
    from mindspore.dataset.engine.datasets_vision import ImageFolderDataset
    from mindspore.dataset.engine.iterators import DictIterator
    from mindspore.mindrecord.filereader import FileReader
    from mindspore.mindrecord.filewriter import FileWriter

    found = set_seed, get_seed, MindDataset, GeneratorDataset, ImageFolderDataset, FileReader, FileWriter
    return [each.__name__ for each in found], isinstance(numbers().create_dict_iterator(), DictIterator)


def case_sharded_program_on_one_device():
    from mindspore import log as logger
    from mindspore.communication.management import get_group_size, get_rank

    try:
        shards, rank = get_group_size(), get_rank()
    except RuntimeError:
        shards, rank = 1, 0
    logger.info("rank %d of %d", rank, shards)
    return shards, rank


def case_tensor_function():
    return ms.tensor([1.5, 2.0]), ms.tensor([1, 2], dtype=ms.int32)


def refuses_an_empty_cell_in_a_column_of_ints():
    Path("a.csv").write_text("a,b\n1,\n")
    return list(ds.CSVDataset("a.csv", column_defaults=[0, 0]))
