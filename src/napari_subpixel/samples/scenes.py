"""Scenes for the simulated camera. Each fills a canvas of any size, and none repeats."""

import numpy as np

from ..base.arrays import Array
from .canvas import Canvas, Sheet


def leaves(canvas: Canvas, rng: np.random.Generator) -> Array:
    """Overlapping discs of all sizes under soft shading, which have the statistics of photographs."""
    sheet = canvas.sheet(0.5)
    count = canvas.area // 8
    radii = np.minimum(0.8 / np.sqrt(1 - rng.random(count)), 14)
    for centre, radius, grey in zip(canvas.scatter(count, rng), radii, rng.random(count), strict=True):
        sheet.disc(centre, radius, grey)
    return 0.08 + 0.7 * sheet.pixels + 0.15 * canvas.clouds(6, rng)


def colour_leaves(canvas: Canvas, rng: np.random.Generator) -> Array:
    """`leaves` in three channels that share most of their detail."""
    shared = leaves(canvas, rng)
    return np.stack([0.7 * shared + 0.3 * leaves(canvas, rng) for _ in range(3)], axis=-1)


def beads(canvas: Canvas, rng: np.random.Generator) -> Array:
    """Bright beads, smaller than a pixel, on a dark ground. A third of them have a close neighbour."""
    sheet = canvas.sheet(0.02)
    for centre in canvas.scatter(canvas.area // 90, rng):
        sheet.disc(centre, 0.4, rng.uniform(1.2, 2.5))
        if rng.random() < 1 / 3:
            sheet.disc(centre + 1.5 * _heading(rng.uniform(0, 2 * np.pi)), 0.4, rng.uniform(1.2, 2.5))
    return sheet.pixels


def stained_cells(canvas: Canvas, rng: np.random.Generator) -> Array:
    """Cells in three channels: filaments, vesicles and nuclei."""
    filaments, vesicles, nuclei = (canvas.sheet() for _ in range(3))
    centres = _spread(canvas, 62, rng)
    for centre in centres:
        for angle in rng.uniform(0, 2 * np.pi, 46):
            steps = rng.integers(22, 48)
            bends = angle + np.cumsum(np.cumsum(rng.normal(0, 0.014, steps)) + rng.normal(0, 0.025))
            start = centre + 7 * _heading(angle + rng.normal(0, 0.7))
            filaments.line(start + np.cumsum(_heading(bends), axis=0), 0.45, rng.uniform(0.45, 1))
        for place in centre + rng.uniform(11, 34, (34, 1)) * _heading(rng.uniform(0, 2 * np.pi, 34)):
            radius = rng.uniform(0.4, 1.3)
            vesicles.disc(place, radius, rng.uniform(0.6, 1))
            if radius > 0.95:
                vesicles.disc(place, radius - 0.45, 0.1)
    for centre in centres:
        angles = np.linspace(0, 2 * np.pi, 60)
        oval, lobes = (np.cos(waves * angles + rng.uniform(0, 6)) for waves in (2, 3))
        radii = 9 + 1.3 * oval + 0.4 * lobes
        outline = centre + radii[:, None] * _heading(angles)
        filaments.polygon(outline, 0)
        nuclei.polygon(outline, 0.6)
        nuclei.line(outline, 0.5, 1)
    chromatin = 0.45 + 0.3 * canvas.clouds(1, rng) + 0.3 * canvas.clouds(2.5, rng)
    haze = 0.02 + 0.04 * canvas.clouds(20, rng)
    return np.stack([filaments.pixels + haze, vesicles.pixels + haze, nuclei.pixels * chromatin + haze], -1)


def cells(canvas: Canvas, rng: np.random.Generator) -> Array:
    """`stained_cells` in one channel."""
    return stained_cells(canvas, rng) @ np.array([0.75, 0.8, 0.7], np.float32)


def chart(canvas: Canvas, rng: np.random.Generator) -> Array:
    """Lines of shrinking text above a star and groups of bars."""
    rows, columns = canvas.shape
    paper, ink = 0.88, 0.1
    sheet = canvas.sheet(paper)
    sentence = "Many small shifts make one sharp picture of what no single frame can show. "
    top = 2.0
    for size in (12, 9, 7, 6, 5, 4.5, 4, 3.5):
        sheet.text((top, 4), sentence[: int(2.05 * (columns - 8) / size)], size, ink)
        top += 1.2 * size
    radius = max(min((rows - top) / 2, columns / 4) - 4, 4)
    centre = np.array([top + 3 + radius, 4 + radius])
    for wedge in np.linspace(0, 2 * np.pi, 48, endpoint=False).reshape(-1, 2) + rng.uniform(0, 1):
        sheet.polygon([centre, *(centre + radius * _heading(wedge))], ink)
    left = 2 * radius + 10
    for period in (3.4, 2.6, 2.0, 1.6, 1.3):
        for offset in period * np.arange(4):
            sheet.box((top + 4, left + offset), (radius - 3, period / 2), ink)
            sheet.box((centre[0] + 2 + offset, left), (period / 2, 3.5 * period), ink)
        left += 3.5 * period + 4
    return sheet.pixels


def shopfronts(canvas: Canvas, rng: np.random.Generator) -> Array:
    """A brick wall with windows, awnings and lettered signs, in linear RGB."""
    sheet = canvas.sheet("#cfc4b4")
    bottom, right = canvas.extent - canvas.margin
    for top in np.arange(-canvas.margin, bottom, 3.3):
        for left in np.arange(-canvas.margin - rng.uniform(0, 8), right, 7.6):
            sheet.box((top, left), (2.7, 7), f"hsl({rng.integers(8, 24)}, 45%, {rng.integers(36, 54)}%)")
    shops = [
        ("BAKERY", "Fresh bread from 6 am", "#1d4e6b"),
        ("BOOKS", "Maps, prints and atlases", "#25603c"),
        ("CYCLES", "Repairs while you wait", "#7a1f2b"),
    ]
    for number, left in enumerate(range(6, right, 76)):
        _shop(sheet, left, *shops[number % len(shops)], rng)
    return (sheet.pixels * (0.85 + 0.15 * canvas.clouds(25, rng))[..., None]) ** np.float32(2.2)


def _shop(sheet: Sheet, left: float, name: str, slogan: str, colour: str, rng: np.random.Generator) -> None:
    for across in (6, 27, 48):
        sheet.box((6, left + across), (22, 15), "#f2efe6")
        for row, column in np.ndindex(4, 3):
            pane = (7 + 5.2 * row, left + across + 1 + 4.55 * column)
            sheet.box(pane, (4.5, 3.9), f"hsl(208, 35%, {rng.integers(22, 52)}%)")
    sheet.box((35, left), (66, 69), colour)
    sheet.text((36, left + 4), name, 12, "#f6df94")
    sheet.text((50, left + 4), slogan, 5.2, "#ffffff")
    for across in np.arange(0, 68, 2.3):
        sheet.polygon(np.add([(59, 0), (59, 1.1), (67, 1.6), (67, 0.5)], (0, left + across)), "#f2efe6")
    sheet.box((70, left + 4), (26, 40), "#eee8d8")
    for line, days in enumerate(("Mon to Fri", "Saturday", "Sunday", "Holidays")):
        hours = f"{days}  {rng.integers(6, 10)} - {rng.integers(13, 20)}"
        sheet.text((72 + 5.6 * line, left + 6), hours, 4.4, "#202020")
    sheet.box((70, left + 49), (31, 16), "#2b2622")
    sheet.text((73, left + 53), str(rng.integers(10, 99)), 7, "#f6df94")


def _heading(angle: float | Array) -> Array:
    """(..., 2) unit vectors."""
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


def _spread(canvas: Canvas, spacing: float, rng: np.random.Generator) -> list[Array]:
    """Random places that keep apart, with about one in each square of side `spacing`."""
    places: list[Array] = []
    for place in canvas.scatter(int(30 * canvas.area / spacing**2) + 1, rng):
        if all(np.hypot(*(place - other)) > 0.85 * spacing for other in places):
            places.append(place)
    return places
