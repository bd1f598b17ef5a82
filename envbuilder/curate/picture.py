"""Draw the table of stacks by GPU architecture and driver as an SVG picture."""

from envbuilder.core.jinja import fill
from envbuilder.core.lock import EVIDENCE_WORDS
from envbuilder.curate.grid import NO_DRIVER, Grid


def grid_svg(grid: Grid) -> str:
    return fill("grid.svg", grid=grid, legend=dict([*EVIDENCE_WORDS.items(), (None, NO_DRIVER)]))
