"""What a process pays for importing the package."""

import subprocess
import sys


def test_importing_loads_no_dependency_but_numpy():
    code = "import sys, feedline; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "feedline" in loaded
    assert not {"cloudpickle", "loky", "platformdirs", "pyarrow", "rich", "typer", "zlib_ng"} & set(loaded)
