"""Random notebooks, against a model of which variable means which allocation.

Each allocation has a size of its own, so a size says which one a message or a map is about.
The model takes nothing from the run but the address that each allocation got.
"""

import itertools
import random
import re
from dataclasses import dataclass

import pytest

from gpumem.pictures.scenes import scenes
from gpumem.trace.events import Allocate

POINTERS, VIEWS = ["p0", "p1", "p2", "p3"], ["v0", "v1"]
VARIABLE = r"\b[pv]\d\b"
LINE = r"line (\d+)(?: of (\S+\.py))?"
NAME = rf"({VARIABLE}|the (?:allocation|pointer) from line \d+(?: of \S+\.py)?)"
STATEMENTS = {
    "allocate": "{to} = ok(rt.cudaMalloc({size}))",
    "free": "print(rt.cudaFree({used}))",
    "alias": "{to} = {used}",
    "forget": "{to} = None",
    "view": "{to} = f32({used}, 4)",
    "upload": "print(rt.cudaMemcpy({used}, big, 16, H2D))",
    "overrun": "print(rt.cudaMemcpy({used}, big, 4096, H2D))",
    "download": "print(rt.cudaMemcpy(big, {used}, 16, D2H))",
    "launch": "bump[1, 4]({used})",
}
CALLS = ("allocate", "free", "upload", "overrun", "download", "launch")


@dataclass(eq=False)
class Allocation:
    size: int
    made: tuple
    address: int
    freed: tuple | None = None
    told_lost: bool = False


@dataclass
class Step:
    verb: str
    to: str = ""
    used: str = ""
    size: int = 0


def random_cell(rng, defined, sizes):
    steps = []
    for _ in range(rng.randint(2, 7)):
        verb = rng.choice([*STATEMENTS, "allocate", "allocate", "free", "free"])
        usable = sorted(defined & set(VIEWS if verb == "launch" else POINTERS))
        if not usable and verb != "forget":
            verb = "allocate"
        to = rng.choice({"view": VIEWS, "forget": POINTERS + VIEWS}.get(verb, POINTERS))
        used = "" if verb in ("allocate", "forget") else rng.choice(usable)
        steps.append(Step(verb, to, used, next(sizes) if verb == "allocate" else 0))
        if "{to}" in STATEMENTS[verb]:
            (defined.discard if verb == "forget" else defined.add)(to)
    return steps


class Model:
    def __init__(self):
        self.allocations = []
        self.means = {}
        self.ever_meant = set()
        self.files = []
        self.freed_through = {}

    def live_at(self, address):
        return next((a for a in self.allocations if a.address == address and not a.freed), None)

    def of_size(self, size):
        [allocation] = [a for a in self.allocations if a.size == size]
        return allocation

    def apply(self, step, site, addresses):
        if step.verb == "allocate":
            self.allocations.append(Allocation(step.size, site, addresses[step.size]))
            self.means[step.to] = self.allocations[-1]
        elif step.verb in ("alias", "view"):
            self.means[step.to] = self.means[step.used]
        elif step.verb == "forget":
            self.means.pop(step.to, None)
        elif step.verb == "free" and (hit := self.live_at(self.means[step.used].address)):
            hit.freed, self.freed_through[hit] = site, step.used
        self.ever_meant.update(self.means.items())

    def may_call(self, allocation, name, file):
        """A variable names what it holds or, while it holds nothing, what it once held."""
        if re.fullmatch(VARIABLE, name):
            held = self.means.get(name)
            return held is allocation if held else (name, allocation) in self.ever_meant
        return site_in(name, file) == allocation.made


def site_in(text, file):
    line, other = re.search(LINE, text).groups()
    return other or file, int(line)


def check_finding(finding, step, model):
    """Every name, line and size that the message has is checked, and then struck out."""
    own, file, text = model.means[step.used], finding.site.file, finding.message
    here = model.live_at(own.address)
    text = re.sub(r"the cell that starts `cell = (\d+)`", lambda n: model.files[int(n[1])], text)

    def claims(pattern, holds):
        nonlocal text
        for found in re.finditer(pattern, text):
            assert holds(*found.groups()), f"{found[0]!r} is false in: {finding}"
        text = re.sub(pattern, "", text)

    def at(line, other):
        return other or file, int(line)

    claims(rf", through ({VARIABLE})", lambda name: model.freed_through[own] == name)
    claims(rf"(?:gone to|so frees) {NAME}", lambda name: model.may_call(here, name, file))
    claims(rf"freed at {LINE}", lambda *where: at(*where) == own.freed)
    claims(r"allocates (\d+) bytes", lambda size: int(size) == own.size)
    claims(LINE.replace("line", "Line"), lambda *where: at(*where) == own.made)
    claims(r"holds (\d+)", lambda size: int(size) == own.size)
    claims(NAME, lambda name: name == step.used or model.may_call(own, name, file))
    assert bool(own.freed) == (finding.kind in ("bad-free", "use-after-free")), str(finding)
    if step.verb != "launch":
        assert step.used in finding.what, str(finding)


def check_scene(scene, model):
    for box in scene.boxes.values():
        if box.side == "device" and box.name != "anchor":
            allocation = model.of_size(box.size)
            assert {name for name, a in model.means.items() if a is allocation} == set(box.holders)
            assert (box.state == "freed") == bool(allocation.freed)
            assert box.state != "leaked" or not box.holders
            if former := re.fullmatch(r"earlier (\w+)", box.name):
                assert (former[1], allocation) in model.ever_meant
            elif box.name != "unnamed":
                assert model.may_call(allocation, box.name, ""), (box.name, scene.title)


def check_title(title, step, model):
    own = model.means[step.used]
    if "failed" in title:
        return
    if stale := re.search(r", through the stale (\w+)", title):
        assert stale[1] == step.used and own.freed
    else:
        assert model.live_at(own.address) in (None, own)
        assert step.verb == "launch" or re.findall(VARIABLE, title) == [step.used]


@pytest.mark.parametrize("seed", range(40))
def test_every_name_and_size_is_true(run_cell, seed):
    rng, model, defined = random.Random(seed), Model(), set()
    # All fit one step of the allocator, so that a freed address comes back whole.
    sizes = itertools.count(64, 4)
    # This one keeps the page mapped, so that no kernel's fault ends the notebook.
    run_cell("big, anchor = np.ones(1024, np.float32), cuda.device_array(1)")
    for number in range(8):
        steps = random_cell(rng, defined, sizes)
        lines = [STATEMENTS[step.verb].format(**vars(step)) for step in steps]
        ran = run_cell("\n".join([f"cell = {number}", *lines]))
        model.files.append(ran.file)
        trace = run_cell.gpu.trace
        addresses = {event.size: event.address for event in trace.of(Allocate)}
        drawn = {scene.event.site: scene for scene in scenes(trace, ran.since, ended=False)}
        numbers = {event.number: event.site for event in trace.since(ran.since)}
        mistakes = [f for f in ran.findings if f.kind not in ("leak", "needless-copy")]
        waiting, wrong = None, False
        for line, step in enumerate(steps, 2):
            site = ran.file, line
            if step.verb in CALLS:
                # A call's map shows the variables as the next call finds them.
                if waiting:
                    check_scene(waiting, model)
                waiting = drawn[site]
            if step.verb in CALLS and step.used:
                wrong |= bool(model.means[step.used].freed)
                check_title(waiting.title, step, model)
                for finding in mistakes:
                    if numbers[finding.event] == site:
                        check_finding(finding, step, model)
            model.apply(step, site, addresses)
        if waiting:
            check_scene(waiting, model)
        assert wrong == any(f.kind in ("bad-free", "use-after-free") for f in mistakes)
        check_losses(ran, model)


def check_losses(ran, model):
    held = list(model.means.values())
    lost = [a for a in model.allocations if not (a.freed or a.told_lost or a in held)]
    told = [(f.site, f.what) for f in ran.findings if f.kind == "leak"]
    for site, what in told:
        [allocation] = [a for a in lost if a.made == site]
        assert f"({allocation.size} bytes" in what
        assert all((name, allocation) in model.ever_meant for name in re.findall(VARIABLE, what))
    dropped = [a for a in lost if a.made not in dict(told)]
    assert len(ran.notes) == bool(dropped)
    for note in ran.notes:
        assert f"({sum(a.size for a in dropped):,} bytes)" in note.message
        for name in re.findall(VARIABLE, note.message):
            assert any((name, allocation) in model.ever_meant for allocation in dropped)
    for allocation in lost:
        allocation.told_lost = True
