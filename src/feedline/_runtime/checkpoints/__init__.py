"""Saved states: their format, checking one against a plan, and where a pass starts that is given some."""
