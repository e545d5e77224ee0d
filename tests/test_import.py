"""What a process pays for importing the package."""

import subprocess
import sys

import feedline
from tests.support.paths import ROOT


def test_importing_loads_no_dependency_but_numpy():
    code = "import sys, feedline; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "feedline" in loaded
    assert not {"cloudpickle", "deflate", "loky", "platformdirs", "pyarrow", "rich", "typer", "zlib_ng"} & set(loaded)


def test_the_package_and_the_command_give_the_version():
    printed = subprocess.run(
        [sys.executable, "-m", "feedline", "--version"], capture_output=True, text=True, check=True
    )
    assert printed.stdout == f"feedline {feedline.__version__}\n"
    assert f'\nversion = "{feedline.__version__}"\n' in (ROOT / "pyproject.toml").read_text()
