"""Keeps a hidden case's input out of its messages, and our own advice in them.

A message is fixed text with values filled in. The fixed text is read from the source of the check
file and of gpumem, and what it does not account for is masked, unless it is a known name.
"""

import ast
import builtins
import linecache
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from os.path import commonprefix
from pathlib import Path

MASK = "…"
PACKAGE = Path(__file__).parents[1]
WORDED_IN = ("checks", "findings", "host/cells.py")

_TOKEN = re.compile(r"(?<![\w\])])-?\d(?:[\w.,]*\w)?(?:[+-]\d+)?|\w+")
_WORD = re.compile(r"\b[^\W\d]\w*")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%[-\d.]*[sdrfg]")
_MASKS = re.compile(rf"{MASK}(?:[\s,.+\[\]()'-]*{MASK})+")
_LINE = re.compile(r"\b[Ll]ine (\d+)\b(?: of cell \[\d+\])?")


class Censor:
    """`files` are the student's, `names` any others that may be shown, `hidden` the cases."""

    def __init__(
        self, check_file: str, files: Iterable[str], names: Sequence[str], hidden: Sequence[object]
    ) -> None:
        cells = [linecache.getlines(file) for file in files]
        self._last_line = max(map(len, cells), default=0)
        checks, ours = _fixed_text(check_file), _our_text()
        self._wording = [*checks, *ours, *names]
        own = [*checks, *(line.strip() for cell in cells for line in cell)]
        # Among all of gpumem's phrases, a short one could match a value by chance.
        self._phrases = [text for text in own if _WORD.search(text)]
        self._phrases += [text for text in ours if len(_WORD.findall(text)) > 1]
        words = {*_WORD.findall(" ".join([*own, *ours, *names])), *dir(builtins)}
        self._words = words - set(_WORD.findall(repr(hidden)))

    def mask(self, message: str, echoes: Iterable[str] = ()) -> str:
        """`echoes` are texts that the answer made, and could have spelt its input in."""
        for echo in sorted(echoes, key=len, reverse=True):
            message = _without(echo, message, _spans(self._wording, message))
        spans = [line.span() for line in _LINE.finditer(message) if int(line[1]) <= self._last_line]
        spans += _spans(self._phrases, message)

        def shown(token: re.Match[str]) -> str:
            known = token[0] in self._words or token[0].removesuffix("s") in self._words
            return token[0] if known or _within(spans, *token.span()) else MASK

        return _MASKS.sub(MASK, _TOKEN.sub(shown, message))


def _spans(texts: Iterable[str], message: str) -> list[tuple[int, int]]:
    patterns = (re.escape(text) for text in texts if text and text in message)
    return [found.span() for pattern in patterns for found in re.finditer(pattern, message)]


def _within(spans: list[tuple[int, int]], start: int, stop: int) -> bool:
    return any(first <= start and stop <= last for first, last in spans)


def _without(echo: str, message: str, ours: list[tuple[int, int]], after: int = 0) -> str:
    """A message may quote only the start of a long text. A match inside our wording is chance."""
    start = message.find(echo[:8], after) if len(echo) >= 4 else -1
    if start < 0:
        return message[after:]
    stop = start + len(commonprefix([message[start:], echo]))
    if _within(ours, start, stop):
        return message[after : start + 1] + _without(echo, message, ours, start + 1)
    return message[after:start] + MASK + _without(echo, message, ours, stop)


@cache
def _our_text() -> list[str]:
    paths = [PACKAGE / name for name in WORDED_IN]
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))]
    return [text for file in files for text in _fixed_text(str(file))]


def _fixed_text(filename: str) -> list[str]:
    """Each stretch of a file's strings that is the same in every case."""
    tree = ast.parse("".join(linecache.getlines(filename)))
    values = _assigned_once(tree)
    secret = _behind_hidden(tree, values)
    constants: dict[str, object] = {}
    for name, node in values.items():
        if node not in secret and isinstance(node, ast.Constant | ast.BinOp):
            with suppress(Exception):
                constants[name] = _evaluate(node, constants)
    return list(_stretches(tree, constants, secret))


def _stretches(node: ast.AST, constants: dict[str, object], secret: set[ast.AST]) -> Iterator[str]:
    if node in secret:
        return
    match node:
        case ast.Constant(value=str(text)):
            yield from _PLACEHOLDER.split(text)
        case ast.JoinedStr(values=parts):
            text = ""
            for part in parts:
                try:
                    text += str(_evaluate(ast.JoinedStr([part]), constants))
                except Exception:  # It depends on the case.
                    yield text
                    yield from _stretches(part, constants, secret)
                    text = ""
            yield text
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _stretches(child, constants, secret)


def _evaluate(node: ast.expr, constants: dict[str, object]) -> object:
    code = compile(ast.fix_missing_locations(ast.Expression(node)), "<constant>", "eval")
    return eval(code, {"__builtins__": {}}, constants)


def _assigned_once(tree: ast.Module) -> dict[str, ast.expr]:
    bindings: Counter[str] = Counter()
    values = {}
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bindings[name] += 1
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                values[name] = value
    return {name: value for name, value in values.items() if bindings[name] == 1}


def _behind_hidden(tree: ast.Module, values: dict[str, ast.expr]) -> set[ast.AST]:
    """The expressions from which `hidden=` gets its cases."""
    keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
    pending = [keyword.value for keyword in keywords if keyword.arg == "hidden"]
    secret: set[ast.AST] = set()
    while pending:
        if (node := pending.pop()) not in secret:
            secret.add(node)
            names = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
            pending += [values[name] for name in names if name in values]
    return secret
