"""What a dataset is: frozen nodes, what can be told from them, and rewrites. Nothing here starts a thread."""
