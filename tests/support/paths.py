"""Where tests find what lies outside their own folder."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUPPORT = ROOT / "tests" / "support"
# Files that other programs wrote. They are no part of the project, so their tests skip where they are absent.
SHARED_SAMPLES = ROOT.parent / "shared" / "samples"
