"""`feedline run`, as far as it needs no real framework. tests/real_frameworks has the rest."""

import os
import subprocess
import sys
import tempfile

import pytest

NOTHING_READ = "feedline: no pipeline of tf.data or mindspore.dataset was read\n"
OLD_TENSORFLOW = (
    "feedline: 0 ran on feedline, 1 fell back\n"
    "  TensorFlow 2.3.1 (every pipeline): TensorFlow, because feedline is tested with 2.21 only\n"
)


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder with train.py, and with a `tensorflow` that has only a version."""
    (tmp_path / "tensorflow.py").write_text("__version__ = '2.3.1'")
    (tmp_path / "temp").mkdir()

    def python(source, *arguments, **variables):
        (tmp_path / "train.py").write_text(source)
        environment = os.environ | {"TMPDIR": str(tmp_path / "temp")} | variables
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert not list((tmp_path / "temp").iterdir())
        return done

    return python


@pytest.mark.parametrize("program", [["train.py"], ["-m", "train"]])
def test_the_program_sees_what_python_would_give_it(python, program):
    source = "import sys\nprint(__name__, sys.argv, sys.path, sys.flags, 'numpy' in sys.modules)\nsys.exit(3)"
    arguments = [*program, "--strict", "-m", "--help", "a b", "--", "-x"]
    plain = python(source, "-O", *arguments)
    through = python(source, "-Om", "feedline", "run", *arguments)
    assert (through.returncode, through.stdout, through.stderr) == (3, plain.stdout, NOTHING_READ)


def test_a_traceback_is_the_programs_own(python):
    plain, through = python("1 / 0", "train.py"), python("1 / 0", "-m", "feedline", "run", "train.py")
    assert (through.returncode, through.stderr) == (1, plain.stderr + NOTHING_READ)


def test_an_untested_version_falls_back_whole(python):
    done = python("import tensorflow\nprint('trained')", "-m", "feedline", "run", "train.py")
    assert (done.returncode, done.stdout, done.stderr) == (0, "trained\n", OLD_TENSORFLOW)


def test_strict_refuses_an_untested_version(python):
    done = python("import tensorflow\nprint('trained')", "-m", "feedline", "run", "--strict", "train.py")
    assert (done.returncode, done.stdout) == (1, "")
    assert "FallbackError" in done.stderr and "tested with 2.21 only" in done.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_add_to_one_report(python, method):
    source = f"""
import multiprocessing
def work():
    import tensorflow
if __name__ == "__main__":
    for _ in range(2):
        worker = multiprocessing.get_context({method!r}).Process(target=work)
        worker.start()
        worker.join()
"""
    # A fork server's socket needs a short path.
    assert python(source, "-m", "feedline", "run", "train.py", TMPDIR=tempfile.gettempdir()).stderr == OLD_TENSORFLOW


def test_a_launcher_on_the_path_is_run(python, tmp_path):
    (tmp_path / "bin").mkdir()
    launcher = tmp_path / "bin" / "launch"
    launcher.write_text(f"#!{sys.executable}\nimport subprocess, sys\nsubprocess.run([sys.executable, sys.argv[1]])")
    launcher.chmod(0o755)
    done = python("import tensorflow", "-m", "feedline", "run", "launch", "train.py", PATH=str(launcher.parent))
    assert done.stderr == OLD_TENSORFLOW


def test_the_users_sitecustomize_still_runs(python, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("mine = 7")
    source = "import sitecustomize\nprint(sitecustomize.mine)"
    assert python(source, "-m", "feedline", "run", "train.py", PYTHONPATH=str(tmp_path / "site")).stdout == "7\n"


@pytest.mark.parametrize("order", ["{}; import tensorflow", "import tensorflow; {}"])
def test_install_works_before_or_after_the_import(python, order):
    source = order.format("import feedline.compat; feedline.compat.install(); feedline.compat.install()")
    done = python(source + "; print(feedline.compat.report())", "train.py")
    assert done.stdout == done.stderr == OLD_TENSORFLOW


def test_a_run_within_a_run_has_its_own_report(python):
    source = """
import subprocess, sys
subprocess.run([sys.executable, "-m", "feedline", "run", "-m", "tensorflow"])
"""
    assert python(source, "-m", "feedline", "run", "train.py").stderr == NOTHING_READ * 2


def test_a_missing_script_is_named(python):
    done = python("", "-m", "feedline", "run", "trian.py")
    assert done.returncode == 1 and "there is no script or command trian.py" in done.stderr
