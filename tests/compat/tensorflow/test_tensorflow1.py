"""`feedline.compat.tensorflow1`. Its mode is the whole process's, so each program runs in one of its own."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

CONFORMANCE = Path(__file__).parents[1] / "conformance"


def run(program):
    result = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_recorded_graph_programs_run_with_no_call_to_switch_modes(tmp_path):
    recorded = CONFORMANCE / "tensorflow" / "v1_sessions.py"
    source = recorded.read_text().replace("import tensorflow.compat.v1", "import feedline.compat.tensorflow1")
    source, calls = re.subn(r"^tf.disable_eager_execution\(\)$", "", source, flags=re.MULTILINE)
    assert calls == 1
    (tmp_path / "sessions.py").write_text(source)
    (tmp_path / "sessions.expected.json").write_text(recorded.with_suffix(".expected.json").read_text())
    result = subprocess.run([sys.executable, CONFORMANCE / "run.py", "check", tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_eager_program_with_submodules():
    printed = run("""
        import feedline.compat.tensorflow1.contrib.eager as tfe
        import feedline.compat.tensorflow1 as tf
        from feedline.compat.tensorflow1.contrib.data import Dataset, batch_and_drop_remainder
        from feedline.compat.tensorflow1.core.example import example_pb2
        from feedline.compat.tensorflow1.errors import OutOfRangeError

        assert not tf.executing_eagerly() and tf.__version__.startswith("1.")
        assert tfe is tf.contrib.eager and example_pb2.Example is tf.train.Example
        assert OutOfRangeError is tf.errors.OutOfRangeError
        tf.enable_eager_execution()
        assert tf.executing_eagerly() and tfe.in_eager_mode() and tf.random_uniform([]).numpy() < 1
        for batch in tfe.Iterator(Dataset.range(5).map(tf.to_float).apply(batch_and_drop_remainder(2))):
            print(batch.numpy().tolist())
    """)
    assert printed == "[0.0, 1.0]\n[2.0, 3.0]\n"


def test_importing_it_leaves_2_x_code_eager_and_datasets_iterate_in_both_modes():
    printed = run("""
        import feedline.compat.tensorflow as tf2
        import feedline.compat.tensorflow1 as tf1

        assert tf2.executing_eagerly() and tf2.random.uniform([]).numpy() < 1
        assert not tf1.executing_eagerly()
        print([int(n) for n in tf2.data.Dataset.range(4).filter(lambda n: n % 2 == 1)])
    """)
    assert printed == "[1, 3]\n"


def test_the_names_of_models_are_refused_with_the_remedy():
    printed = run("""
        import feedline.compat.tensorflow1 as tf

        for name in "tf.Variable", "tf.nn.dropout", "tf.train.AdamOptimizer", "tf.contrib.slim":
            try:
                eval(name)
            except NotImplementedError as error:
                print(str(error).startswith(name) and "feedline run" in str(error))
        try:
            import feedline.compat.tensorflow1.contrib.slim
        except ModuleNotFoundError:
            print(True)
    """)
    assert printed.split() == ["True"] * 5
