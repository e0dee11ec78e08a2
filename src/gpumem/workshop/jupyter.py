"""Opens JupyterLab on a student's folder, with this Python as its kernel."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from ipykernel.kernelspec import write_kernel_spec

from gpumem.files import write_whole

GUIDE = "gpumem.notebook.guide"
"""Loaded into each kernel, so that a cell run first after a restart says which to run before it."""
SETTINGS = {
    "@jupyterlab/docmanager-extension:plugin": {"defaultViewers": {"markdown": "Markdown Preview"}},
    # After set-up, nothing needs the network.
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}


def environment(scratch: Path) -> dict[str, str]:
    """Puts this Python first, even if it was never activated or another owns "python3"."""
    write_kernel_spec(scratch / "kernels" / "python3", extra_arguments=[f"--ext={GUIDE}"])
    first = {"JUPYTER_PATH": str(scratch), "PATH": sysconfig.get_path("scripts")}
    return os.environ | {
        name: os.pathsep.join(filter(None, [folder, os.environ.get(name)]))
        for name, folder in first.items()
    }


def open_lab(folder: Path, page: str, options: Sequence[str] = ()) -> int:
    with tempfile.TemporaryDirectory(prefix="gpumem-lab-") as scratch:
        write_whole(Path(scratch, "settings", "overrides.json"), json.dumps(SETTINGS))
        command = [
            *(sys.executable, "-m", "jupyterlab"),
            f"--LabApp.default_url=/lab/tree/{quote(page)}",
            f"--LabApp.app_settings_dir={Path(scratch, 'settings')}",
            "--LabApp.extension_manager=readonly",
            "--ServerApp.root_dir=.",
            "--FileContentsManager.post_save_hook=gpumem.workshop.remembered.after_save",
            *options,
        ]
        server = subprocess.Popen(command, cwd=folder, env=environment(Path(scratch)))
        # Ctrl+C reaches Jupyter directly, and it asks before it shuts down.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        return server.wait()
