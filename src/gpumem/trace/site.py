"""A place in the student's program."""

import linecache
from typing import NamedTuple


class Site(NamedTuple):
    file: str
    """The code object's file name. In a notebook each cell is a file."""
    line: int

    @property
    def text(self) -> str:
        """The source line, or "" where Python kept none."""
        return linecache.getline(self.file, self.line).strip()


NOWHERE = Site("", 0)
CHECK = Site("<check>", 1)
"""Where the calls are that an exercise's check makes by itself."""
