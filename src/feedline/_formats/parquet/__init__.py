"""Parquet files. These modules import pyarrow, so import them on first use."""
