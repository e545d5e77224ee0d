"""Fills in the pages of the reference from the docstrings and from the command's own help."""

import html
import inspect
import re
from pathlib import PurePosixPath

import typer.main
from public_api import RETURNED, has_constructor, page_of, public_names, shown_members

from feedline._cli import app

_MARK = "<!-- The site adds the entries here. -->"


def on_page_markdown(markdown, page, config, files):
    if _MARK not in markdown:
        return markdown
    name = PurePosixPath(page.file.src_uri).stem
    entries = _commands() if name == "command" else _entries(name, config)
    return markdown.replace(_MARK, "\n\n".join(entries))


def _entries(page, config):
    if page == "iterators":
        return [_class_entry(path, None, config) for path in RETURNED]
    names = {path: value for path, value in public_names().items() if page_of(path, value) == page}
    # The class that a page is about comes before the functions beside it.
    leading = ("feedline.Dataset", "feedline.Expr", "feedline.FeedlineError")
    classes = {path for path, value in names.items() if inspect.isclass(value)}
    order = sorted(names, key=lambda path: (path not in leading, path in classes, path))
    return [_class_entry(path, names[path], config) if path in classes else f"::: {path}" for path in order]


def _class_entry(path, kind, config):
    handler = config.plugins["mkdocstrings"].get_handler("python")
    found = handler.collect(path, handler.get_options({}))
    is_error = bool(kind) and issubclass(kind, Exception)
    explained = [name for name, member in found.all_members.items() if member.has_docstring and not is_error]
    members = shown_members(found.name, explained)
    options = {
        "members": members,
        "inherited_members": members,
        "merge_init_into_class": bool(kind) and has_constructor(kind),
        "show_bases": is_error and not any(base.__name__.startswith("_") for base in kind.__bases__),
    }
    return f"::: {path}\n    options: {options}"


def _commands():
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        title = f"feedline {name}".strip()
        text, *examples = re.split(r"\s*\x08?\s*Examples?:", inspect.cleandoc(command.help))
        operands = [_spelling(each) for each in command.params if each.param_type_name == "argument"]
        yield f"## {title}"
        yield f"```text\n{' '.join([title, '[OPTIONS]', *(operands if name else ['COMMAND'])])}\n```"
        yield html.escape(text, quote=False)
        yield "\n".join(["| Argument | Meaning |", "|---|---|", *map(_row, command.params)])
        for example in examples:
            lines = "\n".join(line.strip() for line in example.strip().splitlines())
            yield f'```sh title="For example"\n{lines}\n```'


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs < 0)
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return "`, `".join(parameter.opts + parameter.secondary_opts) + value


def _row(parameter):
    default = f" The default is `{parameter.default}`." if parameter.default and not parameter.required else ""
    return f"| `{_spelling(parameter)}` | {html.escape(parameter.help, quote=False)}{default} |"
