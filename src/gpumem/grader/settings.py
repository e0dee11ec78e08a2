"""The `c.Grading` section of a course's nbgrader_config.py."""

from traitlets import Float, Integer, Unicode
from traitlets.config import Configurable

from gpumem.grader.running.job import Limits

MEGABYTE = 1_000_000


class Grading(Configurable):
    cell_seconds = Float(
        30, min=0.1, help="Processor time for one cell. A cell that waits gets five times this."
    ).tag(config=True)
    notebook_seconds = Float(
        600, min=0.1, help="Processor time for a whole notebook, restarts included."
    ).tag(config=True)
    memory_mb = Integer(4000, min=1, help="Memory of a hand-in's processes.").tag(config=True)
    output_mb = Float(20, min=0, help="What one cell may print or display.").tag(config=True)
    scratch_mb = Integer(200, min=1, help="What a hand-in may write to files.").tag(config=True)
    handin_mb = Float(200, min=0, help="One student's files, once unpacked.").tag(config=True)
    timezone = Unicode("UTC", help="The zone of rosters' and downloads' times.").tag(config=True)

    def limits(self) -> Limits:
        return Limits(
            cell_seconds=self.cell_seconds,
            notebook_seconds=self.notebook_seconds,
            memory_bytes=self.memory_mb * MEGABYTE,
            output_bytes=int(self.output_mb * MEGABYTE),
            scratch_bytes=self.scratch_mb * MEGABYTE,
        )
