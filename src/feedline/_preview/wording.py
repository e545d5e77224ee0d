"""What the command and the previews share about text. It loads no image library."""

CLASS_NAME = "class_name"
"""The column in which `feedline convert` keeps the name of each row's class."""
