"""Files with a row on each line: plain text and JSON Lines."""
