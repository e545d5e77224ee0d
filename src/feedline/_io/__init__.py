"""Files, local or remote: finding, reading, caching and committing them. Nothing here knows a format."""
