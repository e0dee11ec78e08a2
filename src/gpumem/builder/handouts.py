"""The built files that are not notebooks: programs and reference pages."""

from pathlib import Path

from gpumem import cuda_utils
from gpumem.builder import regions
from gpumem.course import links, location
from gpumem.errors import UserError

PROGRAM_SUFFIXES = {".py", ".cu", ".cuf", ".h"}


def programs() -> dict[str, str]:
    """The text of each file in templates/ and of its solved twin, by path."""
    folder = location.source() / "programs"
    sources = {
        path.relative_to(folder).as_posix(): path
        for path in sorted(folder.glob("*/*"))
        if path.suffix in PROGRAM_SUFFIXES or path.name in ("Makefile", "README.md")
    }
    if sources:
        sources["python/cuda_utils.py"] = Path(cuda_utils.__file__)
    files = {}
    for name, path in sources.items():
        text = path.read_text(encoding="utf-8")
        try:
            files[f"templates/{name}"] = regions.starter(text)
            files[f"solutions/{name}"] = regions.solved(text)
        except ValueError as error:
            raise UserError(f"{path}: {error}") from error
    return files


def reference() -> dict[str, str]:
    """The text of each reference page, by name."""
    pages = sorted((location.source() / "reference").glob("*.md"))
    return {
        page.name: links.without_dropped(page.read_text(encoding="utf-8-sig")) for page in pages
    }


def relinked(markdown: str) -> str:
    """With its links to the repository's templates/ pointed at one in the same folder."""
    return markdown.replace("](../templates/", "](templates/")


def beside_notebooks() -> dict[str, str]:
    """What the notebooks link to, by path. It holds no solution."""
    pages = {name: relinked(t) for name, t in reference().items()}
    return pages | {name: t for name, t in programs().items() if name.startswith("templates/")}
