"""Runs one hand-in's cells in IPython, with no Jupyter kernel in between."""

import ast
import base64
import builtins
import io
import json
import os
import sys
import traceback
from typing import IO, Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

import gpumem
from gpumem.grader.running.guard import Guard
from gpumem.grader.running.job import Output

KEPT_TEXT = 20_000
MOST_INPUTS = 100


class OutputStream(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, shell: "Shell", name: str) -> None:
        self._shell, self._name = shell, name

    def write(self, text: str) -> int:
        self._shell.print(self._name, text)
        return len(text)


class Publisher(DisplayPublisher):
    shell: Any

    def publish(self, data: Any, metadata: Any = None, *args: Any, **options: Any) -> None:
        if not options.get("update"):
            self.shell.show("display_data", data)

    def clear_output(self, wait: bool = False) -> None:
        pass


class LastValue(DisplayHook):
    shell: Any

    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
        self.shell.show("execute_result", format_dict)


class Shell(InteractiveShell):
    displayhook_class = LastValue
    outputs: list[Output] = []
    own_cells: set[str]
    replies: IO[bytes]
    written = printed = inputs = 0
    allowance = float("inf")
    in_test = False
    unattended = True
    """Nobody is there to run a cell that is missing, so the extension leaves errors as they are."""

    def prepare(self) -> None:
        for magic in ("pip", "conda", "mamba", "micromamba", "uv", "debug", "pdb"):
            self.register_magic_function(self.system, "line", magic)
        vars(builtins).update(input=self.answer, breakpoint=lambda: None)
        self.push({"exit": sys.exit, "quit": sys.exit}, interactive=False)
        self.guard = Guard()

    def init_display_pub(self) -> None:
        self.display_pub = Publisher(parent=self, shell=self)

    def init_virtualenv(self) -> None:
        pass

    def enable_gui(self, gui: str | None = None) -> None:
        pass

    def system(self, command: str) -> None:
        print("(Installs, debuggers and shell commands are skipped in grading.)")

    def answer(self, prompt: object = "") -> str:
        """Stands in for `input`, so that the rest of the cell runs. "1" also passes as a number."""
        self.inputs += 1
        if self.inputs > MOST_INPUTS:
            raise EOFError("nobody can type during grading")
        return "1"

    def print(self, name: str, text: str) -> None:
        self.count(len(text))
        if text and self.printed < KEPT_TEXT:
            text = text[: KEPT_TEXT - self.printed]
            self.printed += len(text)
            if self.printed == KEPT_TEXT:
                text += "\n... Output truncated ...\n"
            if not self.outputs or self.outputs[-1].get("name") != name:
                self.outputs.append({"output_type": "stream", "name": name, "text": ""})
            self.outputs[-1]["text"] += text

    def show(self, output_type: str, bundle: dict[str, Any]) -> None:
        data = {
            mime: base64.b64encode(value).decode() if isinstance(value, bytes) else value
            for mime, value in bundle.items()
        }
        self.count(len(json.dumps(data, default=str)) + 1000)
        self.outputs.append({"output_type": output_type, "data": data})

    def count(self, size: int) -> None:
        self.written += size
        if self.written > self.allowance:
            # An exception would not do: the loop that prints may well catch it.
            self.reply({"flooded": True})
            os._exit(0)

    def reply(self, message: dict[str, Any]) -> None:
        self.replies.write(json.dumps(message, default=str).encode() + b"\n")
        self.replies.flush()

    def showtraceback(self, *args: Any, **options: Any) -> None:
        """Shows only the student's own lines: the others could be those of a hidden test."""
        _, error, trace = sys.exc_info()
        if isinstance(error, SyntaxError):
            lines = [f"line {error.lineno}: {(error.text or '').strip()}"]
        else:
            frames = traceback.extract_tb(trace)
            lines = [f"line {f.lineno}: {f.line}" for f in frames if f.filename in self.own_cells]
        name, text = type(error).__name__, str(error)[:KEPT_TEXT]
        report = {"ename": name, "evalue": text, "traceback": [*lines[-5:], f"{name}: {text}"]}
        self.outputs.append({"output_type": "error", **report})

    showsyntaxerror = showindentationerror = showtraceback

    def show_usage_error(self, error: Exception) -> None:
        self.showtraceback()

    async def run_ast_nodes(  # type: ignore[override]
        self,
        nodelist: list[ast.stmt],
        cell_name: str,
        interactivity: Any = "last_expr",
        **rest: Any,
    ) -> bool:
        """Carries on after a statement that raises, except in a test.

        A line that worked for the student, such as mounting Colab's drive or printing a variable
        from a cell since deleted, must not cost the definitions below it.
        """
        if self.in_test:
            return await super().run_ast_nodes(nodelist, cell_name, interactivity, **rest)
        raised = False
        for node in nodelist:
            shown = interactivity if node is nodelist[-1] else "none"
            if await super().run_ast_nodes([node], cell_name, shown, **rest):
                raised = True
                if isinstance(rest["result"].error_in_exec, SystemExit):
                    break
        return raised

    def run_step(self, source: str, is_test: bool) -> list[Output]:
        self.in_test = is_test
        self.outputs, self.written, self.printed, self.inputs = [], 0, 0, 0
        if is_test:
            self.guard.restore()
            self.user_ns["gpumem"] = gpumem
            self.ast_node_interactivity = "last_expr"
        else:
            code = self.transform_cell(source)
            self.own_cells.add(self.compile.get_code_name(source, code, self.execution_count))
        sys.stdout, sys.stderr = OutputStream(self, "stdout"), OutputStream(self, "stderr")
        self.run_cell(source, store_history=True)
        return self.outputs
