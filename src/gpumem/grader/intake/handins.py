"""Works out whose files are whose, from a folder per student or a platform's download."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from gpumem.errors import UserError
from gpumem.grader.intake.downloads import BRIGHTSPACE_INDEX, is_receipt, is_upload, uploads
from gpumem.grader.intake.files import (
    ARCHIVE_SUFFIXES,
    UNOPENED,
    File,
    Unreadable,
    archive_files,
    folder_files,
    is_litter,
    printable,
)

RECEIPT_BYTES = 1000
DOWNLOAD_FOLDERS = {"submitted", "submissions", "handins", "hand-ins"}
# A file of these kinds that lies among the students' folders is somebody's hand-in.
LOOSE = (
    *ARCHIVE_SUFFIXES, *UNOPENED, ".ipynb", ".ipynb.txt", ".ipynb.json", ".pdf", ".py", ".html",
)  # fmt: skip


@dataclass
class Handin:
    """One student's files. Their paths start inside the student's own folder."""

    id: str
    name: str = ""
    platform: str = ""
    platform_id: str = ""
    late: bool = False
    files: list[File] = field(default_factory=list)
    submitted: datetime | None = None
    """When this run's roster says that it was handed in, in UTC."""


def safe_id(text: str) -> str:
    """A student's id names folders, so it must be one plain path component on any system."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", text).strip(" .")[:80] or "_"


@contextmanager
def open_handins(source: Path, episodes: set[str], out: Path) -> Iterator[list[Handin]]:
    """The files stay readable until the block ends."""
    if not source.exists():
        raise UserError(f"{source} does not exist.")
    if (source / "nbgrader_config.py").exists() and (source / "submitted").is_dir():
        source = source / "submitted"
    with ExitStack() as stack:
        if source.is_dir():
            files = list(folder_files(source.resolve(), leave_out=out.resolve()))
            folders = [
                path.name
                for path in source.iterdir()
                if path.is_dir() and not is_litter(path.name) and path.resolve() != out.resolve()
            ]
            if len(files) == 1 and files[0].is_archive and not folders:
                files = _download(source / files[0].name, stack) or files
        elif source.name.lower().endswith(ARCHIVE_SUFFIXES):
            files, folders = _download(source, stack, required=True), []
        else:
            raise UserError(f"{source} is neither a folder of hand-ins nor a zip or tar archive.")
        unwrapped = _unwrap(files, episodes, is_archive=source.is_file())
        handins = _group(unwrapped, folders if unwrapped is files else [])
        if not handins:
            raise UserError(f"{source} holds no hand-ins: it needs one subfolder per student.")
        yield handins


def _download(path: Path, stack: ExitStack, required: bool = False) -> list[File]:
    """Unless `required`, an archive that is no platform's download gives nothing."""
    try:
        files = list(archive_files(stack.enter_context(path.open("rb")), str(path)))
    except Unreadable as problem:
        if required:
            raise UserError(str(problem)) from problem
        return []
    return files if required or any(is_upload(file.parts[0]) for file in files) else []


def _unwrap(files: list[File], episodes: set[str], is_archive: bool) -> list[File]:
    """Drops a folder that holds the whole class, as zipping a folder leaves."""
    while files and all(len(file.parts) > 1 for file in files):
        tops = {file.parts[0] for file in files}
        inner = {file.parts[1] for file in files}
        folders = {file.parts[1] for file in files if len(file.parts) > 2}
        if len(tops) > 1 or is_upload(top := tops.pop()) or inner & episodes:
            break
        if not (
            top.lower() in DOWNLOAD_FOLDERS
            or any(map(is_upload, inner))
            or (is_archive and len(folders) > 1)
        ):
            break
        files = [replace(file, parts=file.parts[1:]) for file in files]
    return files


def _receipt(file: File) -> str:
    """The start of the file, if it is a receipt of Blackboard's and can be read."""
    if len(file.parts) == 1 and is_receipt(file.name):
        with suppress(Unreadable):
            return replace(file, size=RECEIPT_BYTES).read().decode("utf-8-sig", "replace")
    return ""


def _group(files: list[File], folders: list[str]) -> list[Handin]:
    tops = dict.fromkeys(map(printable, folders), "")
    tops |= {file.parts[0]: _receipt(file) for file in files}
    found = uploads(tops)
    if any(upload.platform == "brightspace" for upload in found.values()):
        files = [file for file in files if file.parts != (BRIGHTSPACE_INDEX,)]
    handins: dict[tuple[str, str, str], Handin] = {}

    def owner(top: str) -> Handin:
        if upload := found.get(top):
            key = (upload.platform, upload.name, upload.account)
            new = Handin(safe_id(upload.label), upload.name, upload.platform, upload.account)
            handin = handins.setdefault(key, new)
            handin.late |= upload.late
            return handin
        return handins.setdefault(("", top, ""), Handin(safe_id(top)))

    for file in files:
        top, inside = file.parts[0], file.parts[1:]
        if upload := found.get(top):
            attempt = (upload.attempt,) if upload.attempt else ()
            parts = attempt + (inside or (upload.file or top,))
            modified = file.modified if upload.order is None or inside else 3600.0 * upload.order
            renamed = replace(file, parts=parts, modified=modified, submitted=upload.submitted)
            owner(top).files.append(renamed)
        elif inside:
            owner(top).files.append(replace(file, parts=inside))
        elif top.lower().endswith(LOOSE):
            owner(re.sub(r"(?i)(\.tar|\.ipynb)?\.\w+$", "", top)).files.append(file)
    for folder in folders:
        owner(printable(folder))
    return _distinguish(list(handins.values()))


def _distinguish(handins: list[Handin]) -> list[Handin]:
    """Namesakes get their platform's number, or a count, after their id."""
    uses = Counter(handin.id for handin in handins)
    seen: Counter[str] = Counter()
    for handin in handins:
        if uses[shared := handin.id] > 1:
            seen[shared] += 1
            handin.id = f"{shared}_{handin.platform_id or seen[shared]}"
    return sorted(handins, key=lambda handin: handin.id)
