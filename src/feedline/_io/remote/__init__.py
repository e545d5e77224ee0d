"""Files in object stores, reached through fsspec. Imported when the first URL is met."""
