"""What the instructor has to settle, gathered so that a matter that many share is said once."""

from collections import defaultdict
from dataclasses import dataclass, field

from gpumem.grader.ledger import GRADED, MISSING
from gpumem.grader.reports.rows import Row

MOST_NAMED = 5


@dataclass(frozen=True)
class Decision:
    text: str
    episode: str = ""
    rows: list[Row] = field(default_factory=list)

    def __str__(self) -> str:
        if not self.rows:
            return self.text
        who = ", ".join(row.person.id for row in self.rows[:MOST_NAMED])
        if len(self.rows) > MOST_NAMED:
            who += f" and {len(self.rows) - MOST_NAMED} more"
        return f"{who}, {self.episode}: {self.text}"


def decisions(rows: list[Row], of_the_class: list[str]) -> list[Decision]:
    """`of_the_class` has those that belong to no one row, such as who is who."""
    found = [Decision(text) for text in of_the_class]
    if unknown := sorted({row.person.id for row in rows if row.on_roster is False}):
        found.append(Decision(f"Not on the roster: {', '.join(unknown)}"))
    sharing = defaultdict(list)
    for row in rows:
        texts = row.entry.to_decide
        if not texts and row.entry.status not in (GRADED, MISSING):
            then = "" if row.mark is None else " Until that is put right, the mark is 0."
            texts = [" ".join(row.entry.notes) + then]
        for text in texts:
            sharing[row.assignment, text].append(row)
    for (episode, text), own in sorted(sharing.items()):
        found.append(Decision(text, episode, own))
    return found
