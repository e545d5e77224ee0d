"""Looking at the images in rows, for `contact_sheet` and for notebooks."""
