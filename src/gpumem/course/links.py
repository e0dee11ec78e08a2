"""Keeps the links between episodes true to the manifest, whichever it drops or moves."""

import re

from gpumem.course import location, manifest

_LINK = re.compile(r"\[(?P<words>[^\[\]]*)\]\((?P<name>[\w.-]+)\.ipynb(?P<anchor>#[^)\s]*)?\)")
_NEXT = re.compile(rf"^- Next, {_LINK.pattern}.*\n?", re.MULTILINE)


def without_dropped(markdown: str) -> str:
    """A link to an episode that the manifest leaves out becomes plain words."""
    kept = manifest.load().names

    def unlink(link: re.Match[str]) -> str:
        if link["name"] in kept or not is_episode(link["name"]):
            return link[0]
        return f"{link['words']} (not in this course)"

    return _LINK.sub(unlink, markdown)


def leading_to(markdown: str, name: str, title: str) -> str:
    """With its `- Next, [...](...)` line pointed at this episode, or taken out if `name` is ""."""

    def point(line: re.Match[str]) -> str:
        if line["name"] == name:
            return line[0]
        return f"- Next: [{title}]({name}.ipynb).\n" if name else ""

    return _NEXT.sub(point, markdown)


def across_folders(markdown: str) -> str:
    """For nbgrader's layout, in which each episode has a folder of its own."""
    kept = manifest.load().names

    def move(link: re.Match[str]) -> str:
        name = link["name"]
        if name not in kept:
            return link[0]
        return f"[{link['words']}](../{name}/{name}.ipynb{link['anchor'] or ''})"

    return _LINK.sub(move, markdown)


def is_episode(name: str) -> bool:
    """Whether this course or the stock one has its source, listed or not."""
    roots = (location.root(), location.STOCK)
    return any((root / "course" / "episodes" / f"{name}.md").is_file() for root in roots)
