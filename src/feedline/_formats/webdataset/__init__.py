"""WebDataset: tar shards, in which consecutive files with one key are a sample."""
