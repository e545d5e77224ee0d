"""MNIST's idx files."""
