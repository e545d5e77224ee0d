"""`feedline run` for TensorFlow."""

from feedline.compat.tensorflow._real import recording


def install() -> None:
    recording.start()
