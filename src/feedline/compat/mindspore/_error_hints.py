"""The engine's errors suggest feedline's own arguments. These are the cures that MindSpore's API has instead.

A test provokes an error for each pattern, so that rewording the engine's message cannot lose a cure unnoticed.
"""

import re

_CURES = {
    r"give it a default, as in fl\.Field\(.*?default=\.\.\.\)": "fill the cell, or give column_defaults a str for it",
    r"if '.' is its decimal mark, pass decimal='.'; otherwise ": "",
    r"(?<=correct the cell, or change its type in )the schema": "column_defaults",
    r"check delimiter= and skip_rows=": "check field_delim",
    r"leave such rows out with skip_errors\(\)": "check field_delim and column_names",
    r", or pass quoting=False if the quotes in this file are plain text": ", and put quotes around that cell",
    r"\. If the cell does hold such lines, pass quoting=True": "",
    r"so pass quoting=False if the quotes in this file are plain text": "so check that its quotes pair up",
    r"pass escape='\\\\'": 'write each as "" instead',
    r"pass (skip_rows=\d+ and )?header=False; if that is its header, pass header=True": (
        "pass column_names; if that is its header, put a word in one of its names"
    ),
    r"pass skip_rows=\d+; if the first is the header, pass header=True": "remove the lines above the header",
    r"if they are text, pass quoting=False": 'write a quote within a name as ""',
    r"If those are not its names, pass header=False, skip_rows= or delimiter=": "Give every file the same header",
    r"pass header=True and names=\[\.\.\.\] to rename them, or header=False.*": "rename one in the file",
    r"Pass the encoding that .*? was saved in, as in .*?encoding='cp1252'": "Save the file as UTF-8",
    r',? or pass on_corrupt="skip"[^.;]*': "",
    r"use read_text or read_csv": "use TextFileDataset or CSVDataset",
    r"use read_mindrecord": "use MindDataset",
    r"give a default: Field\(.*?default=.*?\)": "leave it out of columns_list",
    r"with \? for an axis that varies": "with -1 for an axis that varies",
    r"leave it out with select": "leave it out with project",
    r"pass pad= \(as in batch\(size, pad=0\)\)": "give its rows one shape, or use padded_batch with pad_info",
    r"Give each column its own, as in pad=\{'ids': 0\}": "Correct its value in pad_info",
    r"fl\.image\.Decode\(\)": "vision.Decode()",
}


def reworded(message: str) -> str:
    for native, cure in _CURES.items():
        message = re.sub(native, cure, message)
    return message
