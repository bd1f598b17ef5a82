"""The releases that the matrix records for a date."""

from envbuilder.matrix.store import Matrix


def releases_at(moment: str, matrix: Matrix) -> tuple[tuple[str, str], ...]:
    """Return each tracked package's newest release at that time, or else the first that the matrix records."""
    found = []
    for name in matrix.tracked:
        releases = list(matrix.releases(name).values())
        then = [release for release in releases if (release.released or "") <= moment[:10]] or releases[-1:]
        found += [(name, release.version) for release in then[:1]]
    return tuple(found)
