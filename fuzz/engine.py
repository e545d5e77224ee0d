"""One target under libFuzzer: `python fuzz/sanitized.py fuzz/engine.py TARGET CORPUS_OR_INPUT [libFuzzer's flags]`."""

import gc
import importlib
import os
import sys
import tempfile
import types
import warnings
import zlib
from pathlib import Path

import atheris
from targets import WATCHED

ROOT = Path(__file__).resolve().parent.parent

# The tests' independent answers serve here too.
sys.path.append(str(ROOT))


def watch(modules):
    """Let the branches of these modules guide the fuzzer."""
    names = {importlib.import_module(f"feedline.{module}").__name__ for module in modules}
    for found in gc.get_objects():
        if type(found) is types.FunctionType and found.__module__ in names:
            atheris.instrument_func(found)


def main(name, place, *flags):
    from common import alone_in

    watch(WATCHED[name])
    target = importlib.import_module(f"targets.{name}")
    check_core, check_api = (getattr(target, check, None) for check in ("check_core", "check_api"))

    def check(data):
        if check_core:
            check_core(data)
        if check_api and not (check_core and zlib.crc32(data) % target.API_EVERY):
            check_api(data)

    def mutate(data, most, seed):
        changed = target.mutate(data, seed) if hasattr(target, "mutate") and seed % 4 else None
        return changed[:most] if changed else atheris.Mutate(data, most)

    warnings.simplefilter("ignore")
    # libFuzzer ends the process without unwinding, so run.py gives a TMPDIR, and clears it.
    with alone_in(tempfile.mkdtemp()):
        if os.path.isdir(place):
            for number, seed in enumerate(target.seeds()):
                Path(place, f"seed-{number}").write_bytes(seed)
        options = {"custom_mutator": mutate} if hasattr(target, "mutate") else {}
        atheris.Setup([sys.argv[0], os.path.abspath(place), *flags], check, **options)
        gc.freeze()
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
