"""MindRecord files: a JSON header, then pages of scalar records and of blob records."""
