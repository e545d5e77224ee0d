"""`tf.lookup`."""

from feedline.compat.tensorflow._graph.failures import missing_from as _missing_from
from feedline.compat.tensorflow._ops.lookup import KeyValueTensorInitializer as KeyValueTensorInitializer
from feedline.compat.tensorflow._ops.lookup import StaticHashTable as StaticHashTable
from feedline.compat.tensorflow._ops.lookup import StaticVocabularyTable as StaticVocabularyTable
from feedline.compat.tensorflow._ops.lookup import TextFileIndex as TextFileIndex
from feedline.compat.tensorflow._ops.lookup import TextFileInitializer as TextFileInitializer

__getattr__ = _missing_from("tf.lookup")
