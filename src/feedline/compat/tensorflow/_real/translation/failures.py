"""Why a pipeline stays on TensorFlow."""


class Untranslatable(Exception):
    """Its text follows the word "because" in the report: "its function reads a Variable"."""
