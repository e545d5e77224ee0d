"""Keeping the ranks of a job in step."""
