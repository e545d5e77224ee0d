"""Adapters for the libraries that run a training loop. None imports its library."""
