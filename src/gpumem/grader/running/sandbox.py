"""The command that confines a process with bubblewrap, where that works."""

import os
import re
import shutil
import site
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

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
APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
PROBE_BYTES = 1 << 20
PROBE_SECONDS = 60
INSTALL = "Install the package bubblewrap, as with `sudo apt install bubblewrap`."
USE_LINUX = "Grade on Linux with bubblewrap: a virtual machine or WSL 2 will do."
ALLOW_NAMESPACES = (
    "Ask an administrator to allow user namespaces: the sysctl user.max_user_namespaces must be "
    "above 0, and kernel.unprivileged_userns_clone, where it exists, 1. A container has to be "
    "started so that it may make namespaces and mount /proc; or grade outside it."
)
ADD_PROFILE = (
    'Give bubblewrap a profile: echo \'abi <abi/4.0>, profile gpumem-bwrap "{program}" '
    "flags=(unconfined) {{ userns, }}' | sudo tee /etc/apparmor.d/gpumem-bwrap && "
    "sudo apparmor_parser -r /etc/apparmor.d/gpumem-bwrap"
)


class Support(NamedTuple):
    """What this machine's bubblewrap can do."""

    obstacle: str = ""
    """Why there can be no sandbox; empty if there can."""
    remedy: str = ""
    limits_scratch: bool = False
    """It can make a scratch folder of a fixed size. Before 0.7, or installed setuid, it cannot."""


def command(scratch: int | Path, hidden: tuple[str, ...] = ()) -> list[str]:
    """Shows Python and its packages, read-only, and one folder to write in.

    `scratch` is that folder's size in bytes, to hold it in memory, or else a folder of the
    machine's, whose size the caller has to watch.
    """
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
    if isinstance(scratch, Path):
        words += ["--bind", str(scratch), SCRATCH]
    else:
        words += ["--size", str(scratch), "--tmpfs", SCRATCH]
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


def _refusal(program: str, scratch: int | Path) -> str:
    """What bubblewrap says if it cannot start Python; empty if it can."""
    probe = [program, *command(scratch)[1:], sys.executable, "-S", "-c", ""]
    try:
        done = subprocess.run(
            probe, capture_output=True, encoding="utf-8", errors="replace", timeout=PROBE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return getattr(error, "strerror", f"no answer in {PROBE_SECONDS} s")
    if done.returncode == 0:
        return ""
    return " ".join(done.stderr.split()) or f"exit status {done.returncode}"


def _explain(program: str, refusal: str) -> Support:
    denied = re.search("uid map|RTM_NEW|namespace|mount proc|make / slave|pivot_root", refusal)
    if denied and APPARMOR_SWITCH.exists() and APPARMOR_SWITCH.read_bytes().strip() == b"1":
        cause = "AppArmor keeps bubblewrap from using namespaces, the default since Ubuntu 24.04"
        remedy = ADD_PROFILE.format(program=Path(program).resolve())
    elif denied:
        cause, remedy = "this system keeps bubblewrap from using namespaces", ALLOW_NAMESPACES
    elif "Unknown option" in refusal:
        cause, remedy = "bubblewrap is too old", "Install bubblewrap 0.4 or later."
    else:
        cause = "bubblewrap does not work here"
        remedy = "Fix the cause in brackets, or reinstall bubblewrap; `gpumem doctor` tries again."
    return Support(f"{cause} ({refusal})", remedy)


@cache
def _probe(program: str) -> Support:
    if not _refusal(program, PROBE_BYTES):
        return Support(limits_scratch=True)
    with tempfile.TemporaryDirectory() as folder:
        refusal = _refusal(program, Path(folder))
    return _explain(program, refusal) if refusal else Support()


def support() -> Support:
    if sys.platform != "linux":
        return Support("bubblewrap needs Linux", USE_LINUX)
    program = shutil.which("bwrap")
    return _probe(program) if program else Support("bubblewrap (bwrap) is not installed", INSTALL)


def obstacle() -> str:
    """Why there can be no sandbox on this machine; empty if there can."""
    return support().obstacle


def warning() -> str:
    """For the instructor, before any student code runs; empty if there is a sandbox."""
    found = support()
    return f"No sandbox, as {found.obstacle}: {MISSING}. {found.remedy}" if found.obstacle else ""
