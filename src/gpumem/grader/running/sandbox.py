"""The command that confines a process with bubblewrap, where that works."""

import os
import shutil
import site
import subprocess
import sys
from functools import cache
from pathlib import Path

import gpumem
from gpumem.course import location

SCRATCH = "/scratch"
SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/fonts", "/etc/localtime")
PACKAGE = Path(gpumem.__file__).resolve().parent
MISSING = (
    "student code can use the network, and can read and change every file that you can, "
    "including solutions, the gradebook and other students' work"
)


def command(scratch_bytes: int, hidden: tuple[str, ...] = ()) -> list[str]:
    """Shows Python and its packages, read-only, and one empty folder held in memory."""
    words = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--new-session", "--as-pid-1"]
    shown = _python_folders()
    for path in (*SYSTEM, *SETTINGS, *shown):
        words += ["--ro-bind-try", path, path]
    carried = location.root()
    secrets = [*map(Path, hidden), PACKAGE / "carried"]
    secrets += [carried / name for name in ("course", "grading", "solutions", ".git")]
    for root in (*SYSTEM, *shown):
        # A folder shown under a linked name has to be hidden under that name.
        real = Path(root).resolve()
        masks = {secret.resolve() for secret in secrets if secret.is_dir()}
        masks = {mask for mask in masks if real in mask.parents}
        for mask in masks - {mask for mask in masks if masks & set(mask.parents)}:
            inside = str(root / mask.relative_to(real))
            words += ["--tmpfs", inside, "--remount-ro", inside]
    words += ["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev"]
    words += ["--size", str(scratch_bytes), "--tmpfs", SCRATCH]
    return [*words, "--remount-ro", "/", "--chdir", SCRATCH, "--"]


def import_path() -> list[str]:
    """Where the confined Python finds packages that lie outside its own folders."""
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return [os.path.abspath(path) for path in (*given, *user) if path and os.path.isdir(path)]


def _python_folders() -> list[str]:
    # Of PYTHONPATH only installed packages are shown: it may well name a checkout or a home folder.
    installed = [path for path in import_path() if any(Path(path).glob("*.dist-info"))]
    folders = {sys.prefix, sys.base_prefix, str(Path(sys.executable).resolve().parent), *installed}
    if (link := Path(sys.executable)).is_symlink() and link.readlink().is_absolute():
        folders.add(str(link.readlink().parent))
    return sorted((folders | {str(PACKAGE)}) - {"/", *SYSTEM})


@cache
def _refusal(program: str) -> str:
    probe = [program, *command(1 << 20)[1:], sys.executable, "-S", "-c", ""]
    done = subprocess.run(probe, capture_output=True, text=True, encoding="utf-8", check=False)
    return f"bubblewrap does not work here ({done.stderr.strip()})" if done.returncode else ""


def obstacle() -> str:
    """Why there can be no sandbox on this machine; empty if there can."""
    if sys.platform != "linux":
        return "bubblewrap needs Linux"
    program = shutil.which("bwrap")
    return _refusal(program) if program else "bubblewrap (bwrap) is not installed"


def warning() -> str:
    """For the instructor, before any student code runs; empty if there is a sandbox."""
    cause = obstacle()
    return cause and f"No sandbox, as {cause}: {MISSING}. Install bubblewrap, on Linux."
