"""Column expressions: what `fl.col` builds, and how it is worked out on whole blocks."""
