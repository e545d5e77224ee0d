"""TensorFlow Datasets folders: TFRecord files, and the JSON files that describe them."""
