"""Rows that are already in the process."""
