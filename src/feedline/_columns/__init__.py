"""Blocks of rows held as columns, and the schemas that describe them."""
