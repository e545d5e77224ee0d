"""The 1.x style: graphs, sessions, their iterators and the old names."""
