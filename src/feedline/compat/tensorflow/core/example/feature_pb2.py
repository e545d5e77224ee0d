"""The parts of an `Example`, as in `tf.train`."""

from feedline.compat.tensorflow.train import BytesList as BytesList
from feedline.compat.tensorflow.train import Feature as Feature
from feedline.compat.tensorflow.train import FeatureList as FeatureList
from feedline.compat.tensorflow.train import FeatureLists as FeatureLists
from feedline.compat.tensorflow.train import Features as Features
from feedline.compat.tensorflow.train import FloatList as FloatList
from feedline.compat.tensorflow.train import Int64List as Int64List
