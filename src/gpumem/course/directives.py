"""Splits an episode's Markdown into text and fenced directives such as ```{hint}."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

_BLOCKS = MarkdownIt().disable("inline")
_OPENING = re.compile(r"\{([\w-]+)\}\s*(.*)")
_OPTION = re.compile(r":([\w-]+):\s*(.*)")


@dataclass
class Directive:
    kind: str
    argument: str
    body: str
    options: dict[str, list[str]] = field(default_factory=dict)

    def option(self, name: str, default: str = "") -> str:
        return self.options.get(name, [default])[-1]


def split(markdown: str) -> Iterator[str | Directive]:
    """The text in order, cut before each heading and around each directive."""
    lines = markdown.split("\n")
    done = 0
    for token in _BLOCKS.parse(markdown):
        opening = _OPENING.fullmatch(token.info.strip()) if token.type == "fence" else None
        if token.level or not token.map or not (opening or token.type == "heading_open"):
            continue
        if text := "\n".join(lines[done : token.map[0]]).strip():
            yield text
        done = token.map[1] if opening else token.map[0]
        if opening:
            yield _directive(opening[1], opening[2], token.content)
    if text := "\n".join(lines[done:]).strip():
        yield text


def _directive(kind: str, argument: str, content: str) -> Directive:
    lines = content.split("\n")
    options: dict[str, list[str]] = {}
    while lines and (option := _OPTION.fullmatch(lines[0])):
        value = option[2]
        del lines[0]
        while lines and lines[0].startswith(" "):
            value += " " + lines.pop(0).strip()
        options.setdefault(option[1], []).append(value.strip())
    return Directive(kind, argument.strip(), "\n".join(lines).strip(), options)
