"""Operators: generators from streams of blocks to a stream of blocks."""
