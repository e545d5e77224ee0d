"""Folders that have a subfolder for each class."""
