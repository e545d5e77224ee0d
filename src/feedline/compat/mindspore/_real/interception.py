"""`feedline run` for MindSpore."""


def install() -> None:
    pass
