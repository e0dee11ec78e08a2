"""Markdown for what a notebook shows folded: hints, reasons, and C++ and Fortran twins."""

from html import escape
from pathlib import PurePosixPath

from gpumem.builder import regions
from gpumem.course import location
from gpumem.course.directives import Directive

LANGUAGES = {"cpp": ("CUDA C++", ".cu"), "fortran": ("CUDA Fortran", ".cuf")}


def fold(summary: str, body: str) -> str:
    return f"<details>\n<summary>{escape(summary, quote=False)}</summary>\n\n{body}\n\n</details>"


def render(directive: Directive) -> str:
    if directive.kind == "keep":
        return directive.body
    if directive.kind == "fold":
        return fold(directive.argument, directive.body)
    file, _, region = directive.argument.partition(" ")
    if directive.kind == "include":
        return f"{_listing(file, region.strip())}\n\n{directive.body}".strip()
    listings = [
        f"**{title}**\n\n{_listing(f'{folder}/{file}{suffix}', region.strip())}"
        for folder, (title, suffix) in LANGUAGES.items()
    ]
    body = "\n\n".join([*listings, directive.body]).strip()
    return fold("The same in CUDA C++ and CUDA Fortran", body)


def _listing(file: str, region: str) -> str:
    for folder in ("snippets", "programs"):
        path = location.source() / folder / file
        if path.is_file():
            try:
                code = regions.named(path.read_text(encoding="utf-8"), region)
            except ValueError as error:
                raise ValueError(f"{folder}/{file}: {error}") from error
            return f"```{PurePosixPath(file).parts[0]}\n{code}\n```"
    raise ValueError(f"{file} is in neither course/snippets/ nor course/programs/")
