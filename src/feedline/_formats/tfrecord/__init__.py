"""TFRecord files, and the Example and SequenceExample messages in them."""
