"""What each exercise and written question of an episode is worth."""

from gpumem.checks import catalogue
from gpumem.course import episode as episodes
from gpumem.course import manifest
from gpumem.course.episode import Episode, Exercise, Question


def written(episode: Episode) -> dict[str, float]:
    """The points as the check file and the questions give them, by name."""
    points = {}
    for block in episode.blocks:
        if isinstance(block, Exercise):
            points[block.name] = catalogue.find(f"{episode.name}/{block.name}").points
        elif isinstance(block, Question):
            points[block.name] = block.points
    return points


def weighted(episode: Episode) -> dict[str, float]:
    """The same, scaled to the points that the manifest gives the episode."""
    points = written(episode)
    if manifest.load().version == 1 or episode.entry.points is None:
        return points
    return scale(points, episode.entry.points)


def scale(points: dict[str, float], total: float) -> dict[str, float]:
    """In hundredths of a point that add up to the total. The largest remainders round up."""
    before = sum(points.values())
    if before in (0, total):
        return points
    exact = {name: 100 * total * value / before for name, value in points.items()}
    hundredths = {name: int(value) for name, value in exact.items()}
    by_remainder = sorted(exact, key=lambda name: hundredths[name] - exact[name])
    for name in by_remainder[: round(100 * total) - sum(hundredths.values())]:
        hundredths[name] += 1
    return {name: value / 100 for name, value in hundredths.items()}


def total(name: str) -> float:
    """The points of the episode with this name."""
    points = manifest.load().find(name).points
    return sum(written(episodes.load(name)).values()) if points is None else points
