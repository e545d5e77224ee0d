"""Shuffling rows that are cheap to read only in spans: the order, the windows in memory, and the tables."""
