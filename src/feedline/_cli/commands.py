"""The subcommands. Each calls a function of the library, and prints its result."""

import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, TypeAlias

from rich.filesize import decimal
from typer import Argument, Exit, Option, Typer

import feedline as fl
from feedline._cli import flags, reports
from feedline._cli.error_hints import WORDINGS
from feedline._cli.terminal import counted, plain, say, say_json, say_table
from feedline._internal import brief, describe_files
from feedline.errors import with_hints

Files: TypeAlias = Annotated[list[str], Argument(help="Files, folders or globs.")]
AsJson: TypeAlias = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]

app = Typer(
    help="""Look inside record files, check them, mend them and convert them. No file that is read is changed.

    `run` puts feedline under a TensorFlow or MindSpore program.

    \b
    Examples:
      feedline inspect 'train-*'
      feedline verify 'train-*'
      feedline convert 'train-*' train.mindrecord
      feedline run train.py
    """,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _say_version(wanted: bool) -> None:
    if wanted:
        say(f"feedline {fl.__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", callback=_say_version, help="Show the version and exit.")] = False,
) -> None:
    pass


def _command(*taken: Parameter) -> Callable[[Callable[..., None]], object]:
    """Adds a subcommand. Its `**options` gets the flags that are `taken`, as the library wants them."""

    def add(command: Callable[..., None]) -> object:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            command(**given | {flag.name: flags.parse(flag.name, given[flag.name]) for flag in taken})

        parameters = [*list(signature(command).parameters.values())[:-1], *taken]
        vars(run)["__signature__"] = Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return app.command()(run)

    return add


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    program: Annotated[
        list[str], Argument(metavar="SCRIPT [ARGS]...", help="A Python file or a launcher, and its arguments.")
    ],
    strict: Annotated[bool, Option("--strict", help="Raise an error in place of falling back.")] = False,
    module: Annotated[bool, Option("-m", help="Run a module, as `python -m` does.")] = False,
) -> None:
    """Run a program with its tf.data or mindspore.dataset pipelines on feedline, and all else unchanged.

    A pipeline that feedline cannot run falls back to the framework. A report at the end says what ran where.

    Example: feedline run train.py --epochs 3
    """
    os.environ.pop("FEEDLINE_RUN", None)  # A run that another starts has its own report.
    from feedline.compat import install

    if module or os.path.exists(program[0]):
        program = [*_this_python(), *["-m"] * module, *program]
    elif not shutil.which(program[0]):
        raise fl.NoFilesError(
            f"there is no script or command {program[0]}", "Name a Python file, a launcher, or a module after -m"
        )
    install(strict=strict)
    # A new interpreter in this process gives the program its own `__main__`, signals, tracebacks and exit status.
    os.execvp(program[0], program)


def _this_python() -> list[str]:
    """The interpreter, with the flags that it was given."""
    if sys.flags.ignore_environment or sys.flags.no_site:
        raise fl.InvalidValueError("Python's -E, -I and -S keep feedline out of the program", "Leave them out")
    given = sys.orig_argv[1 : -len(sys.argv)]
    if given and given[-1].endswith("m"):  # As in `python -Bm feedline`.
        given[-1] = given[-1].removesuffix("m")
    return [sys.executable, *filter("-".__ne__, given)]


@_command(*flags.READING)
def inspect(files: Files, as_json: AsJson = False, **options: Any) -> None:
    """Show what the files hold, and a schema for them. It reads every record.

    Example: feedline inspect 'train-*'
    """
    result = fl.inspect(files, **options)
    if not as_json:
        return reports.say_contents(result)
    schema = {name: str(field) for name, field in result.schema.items()}
    defaults = {name: field.default.tolist() for name, field in result.schema.items() if isinstance(field, fl.Field)}
    overview = _fields(result, "format payload files rows bytes codecs features")
    say_json(overview | {"schema": schema, "defaults": defaults} | _fields(result, "call notes"))


@_command(*flags.READING)
def head(
    files: Files,
    count: Annotated[int, Option("--rows", "-n", metavar="N", min=0, help="How many rows to show.")] = 5,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show the first rows, with long values cut short. With --json, each row is a line and nothing is cut.

    Example: feedline head 'train-*' -n 2
    """
    for number, row in enumerate(fl.read(files, limit=count, **options)):
        if as_json:
            say_json(plain(row))
        else:
            say(f"row {number}")
            say_table((f"  {name}", brief(value)) for name, value in row.items())


@_command(*flags.DRAWING, *flags.READING)
def show(
    files: Files,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The PNG or JPEG to write.")] = "sheet.png",
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Draw a contact sheet of images, with their labels and any boxes.

    Example: feedline show 'train-*' -o sheet.png
    """
    from feedline._internal import contact_sheet

    sheet = contact_sheet(files, output, **options)
    if as_json:
        return say_json(sheet)
    say(f"Drew {counted(sheet['rows'], 'row')} of {sheet['image']!r} in {sheet['file']}")


@_command(*flags.READING)
def stats(
    files: Files,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Only these columns. May be repeated.")] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many classes of each column to draw.")] = 12,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show each column's range, missing values, class counts and lengths. It reads every row.

    \b
    Examples:
      feedline stats 'train-*'
      feedline stats photos/ --columns class_name --top 100
    """
    result = _stats(files, columns, options)
    if as_json:
        return say_json(plain(_fields(result, "format rows columns")))
    reports.say_stats(result, top)


def _stats(files: list[str], columns: list[str] | None, options: dict[str, Any]) -> fl.StatsResult:
    try:
        return fl.stats(files, names := flags.parse("columns", columns), **options)
    except fl.SchemaError:
        if names != columns:
            with contextlib.suppress(fl.SchemaError):  # A comma may be part of a column's name.
                return fl.stats(files, columns, **options)
        raise


@_command(*flags.CONVERTING, flags.RAY, *flags.READING)
def convert(
    sources: Annotated[list[str], Argument(metavar="SRC", help="Files, folders or globs to read.")],
    destination: Annotated[str, Argument(metavar="DST", help="The file to write.")],
    no_escape_formulas: Annotated[
        bool, Option("--no-escape-formulas", help="Write CSV text as it is, even if a spreadsheet would run it.")
    ] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write the rows of some files in another format. No value changes without a warning.

    Example: feedline convert 'train-*' train.mindrecord --shards 8
    """
    # Ray prints its notices, such as that of a lost worker, where they would spoil --json.
    with contextlib.redirect_stdout(sys.stderr):
        result = fl.convert(sources, destination, escape_formulas=not no_escape_formulas, **options)
    if as_json:
        return say_json(_fields(result, "format files rows schema renamed"))
    say(f"Wrote {counted(result.rows, 'row')} as {result.format} to {describe_files(result.files)}")


@_command(flags.RAY, *flags.READING)
def verify(files: Files, as_json: AsJson = False, **options: Any) -> None:
    """Check every record, and list each fault. The exit status is 0 if all is sound, and 1 if not.

    Example: feedline verify 'train-*'
    """
    with contextlib.redirect_stdout(sys.stderr):  # As in `convert`.
        result = fl.verify(files, **options)
    if as_json:
        say_json(_fields(result, "format ok files rows bytes") | {"faults": list(map(_fault_json, result.faults))})
    else:
        for fault in result.faults:
            say(with_hints(fault.cause, fault.hints, WORDINGS))
        sound = f"Sound: {counted(result.rows, 'row')}"
        damaged = f"Damaged: {counted(len(result.faults), 'fault')} and {counted(result.rows, 'good row')}"
        where = f"{counted(len(result.files), 'file')} ({result.format}, {decimal(result.bytes)})"
        say(f"{sound if result.ok else damaged} in {where}")
        if result.repairable:
            say("To keep what is good, run: feedline repair SRC DST")
    if not result.ok:
        raise Exit(1)


@_command(*flags.REPAIRING)
def repair(
    sources: Annotated[list[str], Argument(metavar="SRC...", help="TFRecord or MindRecord files, folders or globs.")],
    target: Annotated[str, Argument(metavar="DST", help="The new file or MindRecord set, or a folder.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Copy every good record, and say what was lost. MindRecord gets new indexes and shard names.

    \b
    Examples:
      feedline repair train.tfrecord mended.tfrecord
      feedline repair 'train-*' mended/
      feedline repair renamed.mindrecord0 mended.mindrecord
    """
    result = fl.repair(sources, target, **options)
    if as_json:
        return say_json(_fields(result, "format files rows") | {"lost": list(map(_fault_json, result.lost))})
    for fault in result.lost:
        say(f"Lost: {with_hints(fault.cause, fault.hints, WORDINGS)}")
    rows, uncounted = sum(fault.rows or 0 for fault in result.lost), sum(fault.rows is None for fault in result.lost)
    lost = [counted(rows, "row")] * bool(rows)
    lost += [f"whatever was in {counted(uncounted, 'unreadable part')}"] * bool(uncounted)
    files = result.files
    where = files[0] if len(files) == 1 else f"{len(files):,} files, {files[0]} to {files[-1]}"
    say(f"Kept {counted(result.rows, 'row')} in {where}; lost {' and '.join(lost) or 'nothing'}")


@_command(*flags.INDEXING, flags.RAY, *flags.READING)
def index(files: Files, as_json: AsJson = False, **options: Any) -> None:
    """Store each file's index beside it, for every machine. Plain TFRecord also gets the NAME.idx of NVIDIA DALI.

    \b
    Examples:
      feedline index 'train-*'
      feedline index s3://bucket/train --ray auto
      feedline index /data/train -o indexes/
    """
    with contextlib.redirect_stdout(sys.stderr):  # As in `convert`.
        indexes = fl.build_index(files, **options)
    if as_json:
        return say_json({"files": indexes})
    for each in indexes:
        say(f"Indexed {counted(each['rows'], 'record')} in {each['index']}")


def _fault_json(fault: fl.Fault) -> dict[str, Any]:
    problem = with_hints(fault.problem, fault.hints, WORDINGS)
    return {"path": fault.path, "problem": problem} | _fields(fault, "record offset rows bytes")


def _fields(result: object, names: str) -> dict[str, Any]:
    """Scripts rely on the keys of `--json`, so each is named, and a result may gain others."""
    return {name: getattr(result, name) for name in names.split()}
