"""CSV files. The core finds the rows, and pyarrow parses their cells."""
