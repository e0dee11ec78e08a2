"""Each change to Python and its libraries is listed with a reason, and ends with the session."""

import ast
import re
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gpumem
from gpumem import session
from gpumem.host.patches import MADE_DIRECTLY, REASONS, Patches
from gpumem.session.script import run_script

LIBRARIES = {*sys.stdlib_module_names, "numpy", "IPython", "numba"}
CHANGING_CALLS = (
    *("sys.set*", "sys.addaudithook", "sys.path.*", "sys.meta_path.*", "sys.modules.update"),
    *("gc.disable", "gc.freeze", "gc.set_*", "threading.set*", "unittest.mock.patch*"),
)
PACKAGE = Path(gpumem.__file__).parent

# It ends with a copy in flight, so its lines are still being followed.
PROGRAM = """
import time
import numpy as np
from numba import cuda
@cuda.jit
def clear(a):
    a[0] = 0
stream, host, a = cuda.stream(), cuda.pinned_array(4), cuda.device_array(4)
clear[1, 1, stream](a)
time.perf_counter()
a.copy_to_host(host, stream=stream)
"""


def members():
    """Each function, class and switch of the libraries and their classes, by its dotted name."""
    owners = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in LIBRARIES and type(module) is ModuleType:
            owners[module.__name__] = module
            classes = [value for value in vars(module).values() if issubclass(type(value), type)]
            for kind in (*classes, *(meta for each in classes for meta in type(each).__mro__)):
                owners[f"{kind.__module__}.{kind.__qualname__}"] = kind
    owners = {name: owner for name, owner in owners.items() if not name.startswith("gpumem.")}
    if config := owners.pop("numba.core.config", None):
        owners["numba.cuda.core.config"] = config  # One module has both names.
    if driver := sys.modules.get("numba.cuda.cudadrv.driver"):
        owners[f"{driver.__name__}.driver"] = driver.driver
    found = {
        f"{owner_name}.{name}": value
        for owner_name, owner in owners.items()
        for name, value in list(vars(owner).items())
        if callable(value) or type(value) is property or owner_name.endswith(".config")
    }
    return found | {"sys.settrace": sys.gettrace(), "sys.setprofile": sys.getprofile()}


def changed_since(before):
    """A new member counts only if it is gpumem's, since libraries add their own as they go."""
    return {
        name
        for name, value in members().items()
        if (before[name] is not value if name in before else _is_ours(value))
    }


def _is_ours(value):
    code = getattr(value, "__code__", None) if type(value) is type(members) else None
    return bool(code) and Path(code.co_filename).is_relative_to(PACKAGE)


def unlisted(names, *lists):
    patterns = [pattern for listed in lists for pattern in listed]
    return {name for name in names if not any(fnmatchcase(name, each) for each in patterns)}


@pytest.mark.parametrize("gpu", ["virtual", "mock", pytest.param("real", marks=pytest.mark.gpu)])
def test_all_that_a_gpu_changes_is_listed_and_undone(gpu, request, run_program):
    choice, program = ("virtual" if gpu == "virtual" else "real"), PROGRAM
    if gpu == "mock":
        request.getfixturevalue("on_mock_card")
        program = PROGRAM.partition("stream, host")[0] + "clear[1, 1](cuda.device_array(4))"
    # Libraries finish setting themselves up on first use.
    assert run_program(program, choice).error is None
    before = members()
    with session.chosen(choice):
        exec(compile(program, "patched.py", "exec"), {})
        during = changed_since(before)
    assert {"builtins.__import__", "time.time", "ctypes.cast"} <= during
    assert any(name.endswith(".from_address") for name in during)
    assert any(name.startswith("numba.cuda.") for name in during) == (choice == "real")
    assert unlisted(during, REASONS, MADE_DIRECTLY) == set()
    assert changed_since(before) == set()


def test_a_patch_that_goes_round_the_session_is_seen(monkeypatch):
    before = members()
    with session.fresh_virtual():
        monkeypatch.setattr(ast.NodeVisitor, "visit", lambda visitor, node: None)
    assert unlisted(changed_since(before), REASONS, MADE_DIRECTLY) == {"ast.NodeVisitor.visit"}


def test_patches_last_until_the_last_gpu_ends_in_whatever_order():
    plain = time.time
    session.start("virtual")
    with session.fresh_virtual() as inner:
        session.stop()
        assert session.current() is inner
        assert time.time is not plain
    assert time.time is plain
    assert session.in_use() is None


def test_a_gpu_that_fails_to_open_leaves_nothing_patched(monkeypatch):
    monkeypatch.delitem(REASONS, "ctypes.*")
    before = members()
    with pytest.raises(LookupError), session.fresh_virtual():
        pass
    assert changed_since(before) == set()


def test_a_scripts_patches_end_with_its_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    script = tmp_path / "script.py"
    script.write_text("", encoding="utf-8")
    before = members()
    with session.fresh_virtual():
        run_script(script)
        assert "atexit.register" in changed_since(before)
    assert changed_since(before) == set()


def test_the_shell_is_as_it_was_once_the_session_stops(monkeypatch):
    monkeypatch.setenv("GPUMEM_GPU", "virtual")
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(config=Config({"HistoryManager": {"enabled": False}}))

    def state():
        return [
            {event: [*functions] for event, functions in shell.events.callbacks.items()},
            {kind: {*magics} for kind, magics in shell.magics_manager.magics.items()},
            {*shell.extension_manager.loaded},
            [*shell.ast_transformers],
            shell.custom_exceptions,
            shell.compile.cache,
        ]

    before = state()
    try:
        shell.extension_manager.load_extension("gpumem")
        assert all(now != then for now, then in zip(state(), before, strict=True))
    finally:
        session.stop()
        shell.restore_sys_module_state()
    assert state() == before


def test_a_patch_with_no_reason_is_refused():
    plain = ast.parse
    with Patches() as patches, pytest.raises(LookupError, match="ast.parse.*no reason"):
        patches.replace("ast.parse", None)
    assert ast.parse is plain


def direct_changes(source):
    """The dotted names, in other packages, that some source text changes by itself."""
    nodes, imported = list(ast.walk(ast.parse(source))), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                imported[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                imported[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def dotted(node):
        first, dot, rest = ast.unparse(node).partition(".")
        is_foreign = not imported.get(first, "gpumem").startswith("gpumem")
        return imported[first] + dot + rest if is_foreign and "(" not in rest else ""

    changed = set()
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                changed.add(dotted(node))
            case ast.Subscript(value=table, ctx=ast.Store() | ast.Del()):
                changed.add(dotted(table))
            case ast.Call(func=ast.Name(id="setattr" | "delattr"), args=[owner, *_]):
                changed.add(dotted(owner))
            case ast.Call(func=function) if not unlisted([dotted(function)], CHANGING_CALLS):
                changed.add(re.sub(r"\.(insert|append|update)$", "", dotted(function)))
    return changed - {"", "os.environ"}


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("import time\ntime.sleep = print", "time.sleep"),
        ("import numpy as np\nsetattr(np, 'zeros', print)", "numpy"),
        ("from numba.cuda import dispatcher as d\nd.ForAll.run = print", "numba.cuda.dispatcher.*"),
        ("from unittest.mock import patch\npatch('time.sleep').start()", "unittest.mock.patch"),
        ("import sys\nsys.meta_path.insert(0, print)", "sys.meta_path"),
    ],
)
def test_a_patch_made_elsewhere_is_found_in_the_source(source, changed):
    [name] = unlisted(direct_changes(source), MADE_DIRECTLY)
    assert fnmatchcase(name, changed)


def test_the_source_makes_directly_only_the_changes_that_are_listed_so():
    files = [file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "host" / "patches.py"]
    made = {name for file in files for name in direct_changes(file.read_text(encoding="utf-8"))}
    assert unlisted(made, MADE_DIRECTLY) == set()
    assert [listed for listed in MADE_DIRECTLY if unlisted(made, [listed]) == made] == []
