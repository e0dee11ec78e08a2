"""Commands for the user to paste."""

import os
import shlex
import subprocess


def command_line(*arguments: object) -> str:
    words = ["gpumem", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
