"""The package's imports, those inside functions too, follow the table of layers in docs/architecture.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "feedline"


def documented_layers():
    """The row of the table in which each file or folder stands. `__init__` is the package's own."""
    section = (ROOT / "docs" / "architecture.md").read_text("utf-8").split("## Layers")[1].split("\n## ")[0]
    rows = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    return {name: row for row, cell in enumerate(rows) for name in re.findall(r"`(\w+)(?:/|\.py)`", cell)}


def parts_of_the_package():
    sources = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
    return {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in sources}


def imports_in(path):
    """Each dotted name that a file imports, with its line."""
    package = ["feedline", *path.relative_to(PACKAGE).parent.parts]
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            yield from ((".".join(filter(None, [*start, node.module, each.name])), node.lineno) for each in node.names)


def test_the_table_names_every_part_of_the_package():
    assert set(documented_layers()) == parts_of_the_package()


def test_a_part_imports_only_those_in_earlier_rows():
    layers, wrong = documented_layers(), []
    for path in sorted(PACKAGE.rglob("*.py")):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name, line in imports_in(path):
            top, imported, *_ = *name.split("."), None
            imported = imported if imported in layers else "__init__"
            if top == "feedline" and imported != importer and layers[imported] >= layers[importer]:
                wrong.append(f"{path.relative_to(ROOT)}:{line} imports {name}")
    assert not wrong, "\n".join(wrong)


def test_nothing_imports_a_compat_layer_but_itself():
    for path in PACKAGE.rglob("*.py"):
        home = ".".join(("feedline", *path.relative_to(PACKAGE).parts))
        for name, line in imports_in(path):
            if found := re.match(r"feedline\.compat(\.(tensorflow|mindspore))?\b", name):
                assert home.startswith(found[0] + "."), f"{path.relative_to(ROOT)}:{line} imports {name}"
