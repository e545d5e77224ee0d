"""The import paths of `Example` and its parts."""
