"""Tensors, the table of operations, tracing, and the two interpreters of traces."""
