"""A notebook's kernel inside the test's own process, so that a restart costs next to nothing."""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field

import pytest
from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from gpumem.checks.result import MIME

GUIDE = "gpumem.notebook.guide"


@dataclass
class Shown:
    """What appears under a cell."""

    printed: str = ""
    bundles: list = field(default_factory=list)
    traceback: str = ""

    def _of(self, is_message):
        return [
            _verdict(bundle[MIME]) if MIME in bundle else bundle["text/plain"]
            for bundle in self.bundles
            if ("gpumem-message" in bundle.get("text/html", "")) == is_message
        ]

    @property
    def messages(self):
        """Findings, notes and advice."""
        return self._of(is_message=True)

    @property
    def values(self):
        return self._of(is_message=False)

    @property
    def text(self):
        return "\n".join(filter(None, [self.printed, *self.values, *self.messages, self.traceback]))


def _verdict(check):
    return f"{check['status']}. {check['message']}"


class Publisher(DisplayPublisher):
    def publish(self, data, *args, **options):
        self.shell.shown.bundles.append(data)


class LastValue(DisplayHook):
    def write_output_prompt(self):
        pass

    def write_format_data(self, data, metadata=None):
        self.shell.shown.bundles.append(data)


class Kernel(InteractiveShell):
    # A search of the student's variables stops at IPython's objects, so this must pass for one.
    __module__ = InteractiveShell.__module__
    displayhook_class = LastValue

    def init_display_pub(self):
        self.display_pub = Publisher(parent=self, shell=self)

    def init_virtualenv(self):
        pass

    def enable_gui(self, gui=None):
        pass

    def _showtraceback(self, kind, error, lines):
        self.shown.traceback += "\n".join(lines)

    def show_usage_error(self, error):
        self.shown.traceback += str(error)

    def run(self, source):
        self.shown = Shown()
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
            self.run_cell(source, store_history=True, cell_id=str(hash(source)))
        self.shown.printed = printed.getvalue().strip()
        return self.shown

    def stop(self):
        for extension in ("gpumem", GUIDE):
            self.extension_manager.unload_extension(extension)
        self.reset()

    def restart(self):
        """Be as a new kernel is under `gpumem lab`."""
        self.stop()
        self.extension_manager.load_extension(GUIDE)


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUMEM_GPU", "virtual")
    monkeypatch.setenv("GPUMEM_ELEMENTS", "200000")
    monkeypatch.delenv("JPY_SESSION_NAME", raising=False)
    monkeypatch.chdir(tmp_path)
    config = Config({"HistoryManager": {"enabled": False}})
    shell = Kernel.instance(config=config, ipython_dir=str(tmp_path), colors="nocolor")
    shell.restart()
    yield shell
    shell.stop()
    shell.cleanup()
    Kernel.clear_instance()
