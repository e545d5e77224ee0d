"""The types of the drop-ins' errors can be imported and caught."""

import numpy as np
import pytest

import feedline.compat.mindspore as ms
import feedline.compat.tensorflow as tf
from feedline.compat import PipelineError, Unsupported


@pytest.mark.parametrize(("layer", "name"), [(tf, "GradientTape"), (ms, "nn")])
def test_what_a_layer_lacks_is_unsupported(layer, name):
    with pytest.raises(Unsupported, match=name):
        getattr(layer, name)


def test_a_failed_transform_is_a_pipeline_error():
    with pytest.raises(PipelineError, match="does not fit"):
        ms.dataset.vision.Crop((1, 1), 4)(np.zeros((4, 4, 3), np.uint8))


@pytest.mark.parametrize("value_of", [bool, int, np.array])
def test_a_placeholder_has_no_python_value(value_of):
    with tf.Graph().as_default(), pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        value_of(tf.compat.v1.placeholder(tf.int32, []))
