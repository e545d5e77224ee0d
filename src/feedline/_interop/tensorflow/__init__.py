"""Handing elements to real TensorFlow, for `to_tensorflow()` and for the drop-in layer."""
