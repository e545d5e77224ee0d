"""The files of `cache(path)`."""
