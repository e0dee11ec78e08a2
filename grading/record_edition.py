"""Adds the lessons as they stand to the editions that the grader knows. Run it for each release."""

import json

from gpumem.course import manifest
from gpumem.files import write_whole
from gpumem.grader.intake import editions


def main() -> None:
    known = editions.released()
    for entry in manifest.load().episodes:
        known.setdefault(entry.name, set()).update(editions.installed(entry.name))
    episodes = {name: " ".join(sorted(marks)) for name, marks in sorted(known.items())}
    document = {"version": editions.VERSION, "episodes": episodes}
    write_whole(editions.RELEASED, json.dumps(document, indent=1) + "\n")


if __name__ == "__main__":
    main()
