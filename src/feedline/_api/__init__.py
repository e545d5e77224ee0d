"""The functions that make a Dataset. Each checks its arguments and finds its files, but reads no rows."""
