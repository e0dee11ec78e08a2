"""What every course's nbgrader_config.py starts from."""

import os
import sysconfig
from pathlib import Path

from traitlets.config import Config

COURSE_ID = "gpumem"
JUDGE = "gpumem.grader.secrecy.JudgePredictions"


def configure(c: Config, config_file: str) -> None:
    from gpumem.builder.stages import GENERATE_ASSIGNMENT

    # The gradebook runs `alembic` from PATH, which lacks it unless the environment is activated.
    scripts, path = sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)
    if scripts not in path.split(os.pathsep):
        os.environ["PATH"] = os.pathsep.join([scripts, path])

    root = Path(config_file).resolve().parent
    c.CourseDirectory.root = str(root)
    c.CourseDirectory.course_id = COURSE_ID
    c.Exchange.root = str(root / "exchange")
    c.GenerateAssignment.preprocessors = [
        "gpumem.grader.preprocessors.Reweight",
        *GENERATE_ASSIGNMENT,
        "gpumem.grader.secrecy.ReleaseChecks",
    ]
    c.Autograde.sanitize_preprocessors = [
        "gpumem.grader.preprocessors.RepairNotebook",
        "nbgrader.preprocessors.OverwriteCells",
        "nbgrader.preprocessors.CheckCellMetadata",
    ]
    c.Autograde.autograde_preprocessors = [
        "gpumem.grader.secrecy.ExecuteSealed",
        JUDGE,
        "gpumem.grader.preprocessors.VetOutputs",
        "nbgrader.preprocessors.LimitOutput",
        "nbgrader.preprocessors.SaveAutoGrades",
        "nbgrader.preprocessors.AssignLatePenalties",
    ]
    # nbgrader counts by the clock, and a busy machine must not cost anyone points.
    c.Execute.timeout = 150
    # nbgrader's own feedback page shows hidden tests, and its own CSV does not quote names.
    c.GenerateFeedback.exporter_class = "gpumem.grader.reports.feedback.FeedbackExporter"
    c.GenerateFeedback.preprocessors = ["nbgrader.preprocessors.GetGrades"]
    c.ExportApp.plugin_class = "gpumem.grader.plugins.GradesCsv"
