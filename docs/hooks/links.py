"""Makes the Markdown that works in the repository work on the site too.

A file outside docs/ that a page links to, such as an example or the changelog, becomes a page under repository/.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

_ROOT = Path(__file__).parents[2]
_IN_NAVIGATION = "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE"
# Code is matched too, so that what looks like a link within it is left alone.
_CODE_OR_LINK = re.compile(r"(`+).+?\1|(?<=\]\()(?P<target>[\w./-]+)(?=[#)])", re.DOTALL)
_sources = {}
"""The repository's path for each page under repository/."""


def on_files(files, config):
    _sources.clear()
    waiting = list(_IN_NAVIGATION)
    for page in files.documentation_pages():
        waiting += _outside_links(page.content_string, f"docs/{page.src_uri}")
    while waiting:
        path = waiting.pop()
        if (uri := _site_path(path)) not in _sources:
            _sources[uri], text = path, _as_markdown(path)
            files.append(File.generated(config, uri, content=text, inclusion=InclusionLevel.NOT_IN_NAV))
            waiting += _outside_links(text, path)
    return files


def on_page_markdown(markdown, page, config, files):
    uri = page.file.src_uri

    def relink(match):
        if not match["target"]:
            return match[0]
        path = _resolve(match["target"], _sources.get(uri, f"docs/{uri}"))
        return posixpath.relpath(_site_path(path), posixpath.dirname(uri) or ".")

    return re.sub(r"(?m)^\|.*", _unescape_pipes, _CODE_OR_LINK.sub(relink, markdown))


def _resolve(target, source):
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), target))


def _outside_links(text, source):
    paths = (_resolve(match["target"], source) for match in _CODE_OR_LINK.finditer(text) if match["target"])
    return [path for path in paths if not path.startswith(("docs/", "../")) and (_ROOT / path).is_file()]


def _site_path(path):
    return path.removeprefix("docs/") if path.startswith("docs/") else f"repository/{path.removesuffix('.md')}.md"


def _as_markdown(path):
    text = (_ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text
    return f"# {path}\n\n````{'python' if path.endswith('.py') else 'text'}\n{text}````\n"


def _unescape_pipes(row):
    """In a table, GitHub needs a backslash before a pipe even within code, where Python-Markdown would show it."""
    return re.sub(r"`[^`]+`", lambda code: code[0].replace(r"\|", "|"), row[0])
