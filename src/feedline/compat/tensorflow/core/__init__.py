"""The import paths of TensorFlow's protobuf messages."""
