"""Files of records that all have one size."""
