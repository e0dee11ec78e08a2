"""`gpumem.check`, the one call in a notebook's check cell."""

import sys
from collections.abc import Mapping

from gpumem.checks import catalogue, plain
from gpumem.checks.judging import judge
from gpumem.checks.result import Result

ANSWER = "answer"
"""The key, in a sealed prediction's `data`, of the student's value."""


def check(exercise: str, *, points: float | None = None, hidden: bool = False) -> Result:
    """Judge your answer to an exercise, such as "03-copies/upload", on the virtual GPU."""
    namespace = sys._getframe(1).f_globals
    try:
        result = judge(exercise, namespace, hidden, points)
        if result.status != "broken" and (found := catalogue.find(exercise)).is_sealed:
            return _receipt(result, found.name, namespace)
        return result
    except KeyboardInterrupt:
        message = "It was interrupted. If it seemed never to end, look for an endless loop."
        return Result(exercise, "broken", points or 0, message=message)


def _receipt(shape: Result, name: str, namespace: Mapping[str, object]) -> Result:
    """Earns nothing here, and carries the value to the grader. `shape` judged only its type."""
    data = {ANSWER: plain.encode(namespace[name])} if name in namespace else {}
    if shape.status == "not-done":
        return Result(shape.exercise, "not-done", shape.points, message=shape.message, data=data)
    message = "Your answer has the right type. Whether it is right is judged in grading."
    if shape.status == "failed":
        message = f"Look at it again before you hand in. {shape.text}"
    return Result(shape.exercise, "recorded", shape.points, message=message, data=data)
