"""Tensors, the registry of operations, tracing, and the two interpreters of traces."""
