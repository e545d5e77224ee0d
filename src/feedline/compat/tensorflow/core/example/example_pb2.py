"""`Example` and `SequenceExample`, as in `tf.train`."""

from feedline.compat.tensorflow.train import Example as Example
from feedline.compat.tensorflow.train import SequenceExample as SequenceExample
