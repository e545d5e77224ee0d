"""`feedline verify`."""

import typer
from rich.filesize import decimal

import feedline as fl
from feedline._cli.arguments import AsJson, Files, RayAddress, ReadOptions, ray_notices_to_stderr
from feedline._cli.terminal import counted, fault_json, fault_line, fields, say, say_json


def verify(files: Files, options: ReadOptions, ray: RayAddress = None, as_json: AsJson = False) -> None:
    """Check every record, and list each fault. The exit status is 0 if all is sound, and 1 if not.

    Example: feedline verify 'train-*'
    """
    with ray_notices_to_stderr():
        result = fl.verify(files, ray=ray, **options)
    if as_json:
        say_json(fields(result, "format ok files rows bytes") | {"faults": list(map(fault_json, result.faults))})
    else:
        for fault in result.faults:
            say(fault_line(fault))
        sound = f"Sound: {counted(result.rows, 'row')}"
        damaged = f"Damaged: {counted(len(result.faults), 'fault')} and {counted(result.rows, 'good row')}"
        where = f"{counted(len(result.files), 'file')} ({result.format}, {decimal(result.bytes)})"
        say(f"{sound if result.ok else damaged} in {where}")
        if result.repairable:
            say("To keep what is good, run: feedline repair SRC DST")
    if not result.ok:
        raise typer.Exit(1)
