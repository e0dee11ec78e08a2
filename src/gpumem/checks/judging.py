"""Runs every case of a check on the student's variables, and adds up the verdicts."""

import copy
import importlib
import io
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import partial

from gpumem import session
from gpumem.checks import catalogue, causes
from gpumem.checks.attempt import Attempt
from gpumem.checks.borrowing import Lender, Loan
from gpumem.checks.case import Case, forget_configurations
from gpumem.checks.failure import NotDone
from gpumem.checks.result import Part, Result
from gpumem.checks.secrecy import Censor
from gpumem.findings.wording import listed
from gpumem.trace.site import CHECK

# A call is put down to the nearest frame that is no library's. Without this one, that would be the
# check cell's, and the notebook's variables would name the check's allocations.
_as_the_check = eval(compile("lambda work: work()", CHECK.file, "eval"), {})


class _Discard(io.TextIOBase):
    def write(self, text: str) -> int:
        return len(text)


def judge(
    address: str, namespace: Mapping[str, object], hidden: bool = False, points: float | None = None
) -> Result:
    """The verdict on "EPISODE/NAME". Only an interrupt gets out of here as an exception."""
    try:
        # nbgrader gives nothing to a cell that writes to stderr, and Numba warns of small grids.
        with redirect_stdout(_Discard()), redirect_stderr(_Discard()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check = catalogue.find(address)
            points = check.points if points is None else points
            return _judge(address, check, namespace, hidden, points)
    except NotDone as blank:
        message = str(blank) or "Write your answer in the cell above, run it, then run this cell."
        not_run = [blank.not_run] if blank.not_run else []
        return Result(address, "not-done", points or 0, message=message, not_run=not_run)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        return Result(address, "broken", points or 0, message=f"{type(error).__name__}: {error}")


def _judge(
    address: str,
    check: catalogue.Check,
    namespace: Mapping[str, object],
    hidden: bool,
    points: float,
) -> Result:
    attempt = Attempt(address.partition("/")[0], check.variables, namespace)
    lender = Lender(session.in_use())
    cases: list[Case] = []
    pictures: list[str] = []
    for number in range(len(check.visible) + hidden * len(check.hidden)):
        case = _as_the_check(partial(_judge_case, check, number, attempt, lender))
        if not cases or not (case.hidden or _passed(case) or not all(map(_passed, cases))):
            pictures = case.pictures + _draw(check, case)
        cases.append(case)
    parts = [_worst(label, cases, check, attempt) for label in check.parts]
    _link_repeats(parts)
    passed = all(part.earned == 1 for part in parts)
    message = ""
    if (borrowed := cases[0].loan.memory_names) and not passed:
        names = listed([f"`{name}`" for name in borrowed])
        message = f"Your answer uses the notebook's own {names}. Is that intended?"
    return Result(
        address,
        "passed" if passed else "failed",
        points,
        parts,
        message,
        explanation=check.explanation,
        pictures=pictures,
        data={key: value for case in cases if not case.hidden for key, value in case.data.items()},
    )


def _judge_case(check: catalogue.Check, number: int, attempt: Attempt, lender: Lender) -> Case:
    with session.fresh_virtual() as gpu, Loan(lender, gpu, attempt.namespace) as loan:
        answers = [loan.twin(answer) for answer in attempt.answers]
        forget_configurations(attempt.namespace.values())
        case = Case(check, number, gpu, attempt, loan)
        if case.hidden:
            loan.enter_context(_in_secret())
        case.judge(answers)
    return case


@contextmanager
def _in_secret() -> Iterator[None]:
    """Besides prints, an answer could show its input in a display, a plot or an exception."""
    with ExitStack() as quiet:
        if "IPython" in sys.modules:
            from IPython.utils.capture import capture_output

            quiet.enter_context(capture_output(stdout=False, stderr=False))
        before = _figures()
        try:
            yield
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise RuntimeError(f"in a hidden case, {causes.of_exception(error)}") from None
        finally:
            for figure in _figures() - before:
                sys.modules["matplotlib.pyplot"].close(figure)


def _figures() -> set[int]:
    pyplot = sys.modules.get("matplotlib.pyplot")
    return set(pyplot.get_fignums()) if pyplot else set()


def _passed(case: Case) -> bool:
    return all(part.earned == 1 for part in case.verdicts.values())


def _draw(check: catalogue.Check, case: Case) -> list[str]:
    """The student's own calls, without those by which the check set up and read back."""
    numbers = [event.number for run in case.runs for event in run.events]
    if not (check.picture and numbers):
        return []
    trace = copy.copy(case.gpu.trace)
    trace.events = [event for event in trace.events if event.number <= numbers[-1]]
    trace.count = numbers[-1] + 1
    try:
        picture = importlib.import_module(f"gpumem.pictures.{check.picture}")
        named = {"card": case.gpu.name} if check.picture == "timeline" else {}
        return [picture.draw(trace, numbers[0], **named).html]
    except Exception:
        return []  # A run that cannot be drawn must still get its points.


def _worst(label: str, cases: list[Case], check: catalogue.Check, attempt: Attempt) -> Part:
    """Of equally bad verdicts the first, so that a visible case speaks where it can."""
    judged = [case for case in cases if label in case.verdicts]
    if not judged:
        raise LookupError(f"no case judged the part {label!r}")
    case = min(judged, key=lambda case: case.verdicts[label].earned)
    part = case.verdicts[label]
    if case.hidden:
        part.hidden = part.earned < 1
        part.message = _hidden_message(part, case, check, attempt) if part.hidden else ""
    return part


def _hidden_message(part: Part, case: Case, check: catalogue.Check, attempt: Attempt) -> str:
    calls = {word for event in case.gpu.trace.events for word in (event.call, event.error)}
    names = [*calls, *check.parts, *(part.cause for part in case.verdicts.values())]
    censor = Censor(check.judge.__code__.co_filename, attempt.files, names, check.hidden)
    with _in_secret():
        masked = censor.mask(part.message, [text for run in case.runs for text in run.own_words])
    return f"In a hidden case, with other sizes and data: {masked}"


def _link_repeats(parts: list[Part]) -> None:
    """One failure may end several parts."""
    first: dict[str, str] = {}
    for part in parts:
        if part.earned < 1 and not part.follows:
            earlier = first.setdefault(part.message or part.label, part.label)
            part.follows = earlier if earlier != part.label else ""
