"""Tables made from tables, for rows that are wanted by position."""
