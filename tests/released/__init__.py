"""What each release wrote and offered, in a folder named by its version. See docs/architecture.md."""

from pathlib import Path

HERE = Path(__file__).resolve().parent
RELEASES = sorted(path for path in HERE.glob("[0-9]*") if path.is_dir())
