"""CIFAR's binary files."""
