"""What the command and the previews share about text. It loads no image library."""

CLASS_NAME = "class_name"
"""The column in which `feedline convert` keeps the name of each row's class."""


def printable(text: str) -> str:
    """The text on one line, with control characters spelled as Python spells them."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
