"""What is made of each kind of bubblewrap, played by a script on PATH."""

import shlex
import shutil
import sys

import pytest

from gpumem import doctor
from gpumem.grader.running import sandbox
from gpumem.grader.running.job import Job, Limits, Step, installation
from gpumem.grader.running.runner import Runner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
REAL = shutil.which("bwrap")


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "APPARMOR_SWITCH", tmp_path / "switch")

    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        (tmp_path / "bwrap").chmod(0o755)

    return install


def refuse(message):
    return f"echo {shlex.quote(f'bwrap: {message}')} >&2; exit 1"


def without_size(message, otherwise):
    return f'case " $* " in *" --size "*) {refuse(message)};; esac\n{otherwise}'


@pytest.mark.parametrize(
    ("says", "apparmor", "cause", "remedy"),
    [
        ("setting up uid map: Permission denied", "1", "AppArmor", "apparmor_parser -r"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "1", "AppArmor", "userns,"),
        ("setting up uid map: Permission denied", "0", "this system", "max_user_namespaces"),
        ("No permissions to create new namespace", None, "this system", "max_user_namespaces"),
        ("Can't mount proc on /newroot/proc", None, "this system", "container"),
        ("Unknown option --ro-bind-try", "1", "too old", "0.4 or later"),
        ("execvp python: No such file or directory", "1", "does not work", "reinstall"),
    ],
)
def test_each_refusal_has_its_cause_and_remedy(install, tmp_path, says, apparmor, cause, remedy):
    install(refuse(says))
    if apparmor:
        (tmp_path / "switch").write_text(f"{apparmor}\n", encoding="utf-8")
    assert cause in sandbox.obstacle()
    for part in (says, "can use the network", remedy):
        assert part in sandbox.warning()


def test_a_missing_bubblewrap_is_a_note_of_the_doctors(install):
    result = doctor.EXAMINATIONS["Sandbox"]()
    assert result.verdict == "note"
    assert "not installed" in result.remedy
    assert "apt install bubblewrap" in result.remedy


def test_a_bubblewrap_that_cannot_be_started_is_an_obstacle(install, tmp_path):
    install("")
    (tmp_path / "bwrap").write_bytes(b"for another processor")
    assert "Exec format error" in sandbox.obstacle()


@pytest.mark.parametrize(
    ("script", "limits_scratch"),
    [
        ("exit 0", True),
        (without_size("Unknown option --size", "exit 0"), False),
        (without_size("The --size option is not permitted in setuid mode", "exit 0"), False),
    ],
)
def test_there_is_a_sandbox_with_or_without_a_sized_folder(install, script, limits_scratch):
    install(script)
    assert (sandbox.warning(), sandbox.support().limits_scratch) == ("", limits_scratch)
    assert doctor.grading_sandbox().verdict == "ok"


@pytest.mark.slow
@pytest.mark.skipif(bool(sandbox.obstacle()), reason=sandbox.obstacle())
def test_an_old_bubblewrap_confines_a_handin_and_its_files_are_limited(install, tmp_path):
    install(without_size("Unknown option --size", f'exec {REAL} "$@"'))
    sources = (
        f"import os; os.path.exists({str(tmp_path / 'bwrap')!r})",
        "open('small', 'wb').write(bytes(5))",
        "open('big', 'wb').write(bytes(20_000_000))",
        "os.path.exists('big')",
    )
    limits = Limits(20, 60, memory_bytes=10**9, output_bytes=10**6, scratch_bytes=10**7)
    job = Job(tuple(map(Step, sources)), {}, {}, limits, installation())
    runner = Runner(job)
    try:
        run = runner.run(job)
    finally:
        runner.launcher.close()
    visible, written, stopped, left = (outputs[-1] for outputs in run.outputs)
    assert not run.unprotected
    assert [o["data"]["text/plain"] for o in (visible, written, left)] == ["False", "5", "False"]
    assert "more than 10 MB to files" in stopped["evalue"]
