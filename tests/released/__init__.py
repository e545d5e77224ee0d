"""What each release wrote and offered, in a folder named by its version. See CONTRIBUTING.md."""

import gzip
import json
from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path for path in HERE.glob("[0-9]*") if path.is_dir())


def read_entries(path):
    return json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
