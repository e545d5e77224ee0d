"""Looking at the images in rows, for `feedline show` and for notebooks."""
