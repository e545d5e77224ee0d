"""The library's messages name Python arguments as their cures. The command's must name flags.

tests/cli/test_error_hints.py meets each pattern with the real message, so rewording one of those fails there.
"""

import re
from collections.abc import Callable

_FLAGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"overwrite=True": "--overwrite",
    r"header=True and names=\[\.\.\.\] to rename them": "--no-header --skip-rows 1 to number the columns instead",
    r"read it with read_mindrecord\(\.\.\., key=\)": "pass --key",
    r"write a new dataset with page_size=2\*\*(\d+)": lambda found: f"pass --page-size {2 ** int(found[1])}",
    r"header=False": "--no-header",
    r"quoting=False": "--no-quoting",
    r"\b(header|quoting)=True": r"--\1",
    r"escape='\\\\'": r"--escape '\\'",
    r"\bskip_rows=(\d+)": r"--skip-rows \1",
    r"\bskip_rows=": "--skip-rows",
    r"\bdecimal='(.)'": r"--decimal '\1'",
    r"""\b(encoding|compression|payload|split)=['"]([^'"]+)['"]""": r"--\1 \2",
    r"(?<= )(classes|columns|delimiter|key)=(\.\.\.)?(?=[ ,.;)]|$)": r"--\1",
    r"(fl\.)?Field\('([^']+)', default=(\[\]|\.\.\.)\)": r"""{"type": "\2", "default": \3} in --schema""",
    r"; use read_text or read_csv": "; pass --from text or --from csv",
    r"use read_(parquet|mindrecord|jsonl)": r"pass --from \1",
    r", or leave such rows out with skip_errors\(\)": "",
    r"\b(pass a|type in the|write \? in the) schema\b": r"\1 --schema",
    r"\ba schema settles it": "--schema settles it",
    r"has a value here; give them one": "has a value here; pass --fill-missing, or give it a default in --schema",
    r"Convert it to float32 first, or write its \.tobytes.*": 'To accept that, make it "float32" in --schema',
    r"Use select or map to make one": "Choose it with --columns",
    r"leave (it|the column) out, or write": r"leave \1 out with --columns, or write",
    r"was given a leading apostrophe$": r"\g<0>; to keep it as it is, pass --no-escape-formulas",
}


def in_flags(message: str) -> str:
    for pattern, flag in _FLAGS.items():
        message = re.sub(pattern, flag, message)
    return message
