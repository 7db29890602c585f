"""A box's pixels as small tables of counts, by grey level.

A grid is a box's levels inside a border of zeros. Flattened, each direction is then a fixed step,
and no line runs on into the next.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

BIN_WIDTH = 25
LEVELS = 255 // BIN_WIDTH + 2  # level 0 marks the border
DIRECTIONS = 4
NEIGHBOURS = 8


def bordered_levels(region: np.ndarray) -> np.ndarray:
    grid = np.zeros(np.add(region.shape, 2), np.uint8)
    grid[1:-1, 1:-1] = region // BIN_WIDTH - region.min() // BIN_WIDTH + 1
    return grid


def _steps(grid: np.ndarray) -> tuple[int, ...]:
    """The four directions, as steps through the flattened grid."""
    width = grid.shape[1]
    return 1, width - 1, width, width + 1


def _tally(flat_indices: np.ndarray, *shape: int) -> np.ndarray:
    return np.bincount(flat_indices, minlength=np.prod(shape)).reshape(shape)


def _run_starts(levels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(levels[1:] != levels[:-1]) + 1


def _lines_by_direction(grid: np.ndarray) -> list[np.ndarray]:
    """For each direction, all its lines through the grid, end to end."""
    padding = np.zeros(grid.shape[1] + 1, np.uint8)
    flat = np.concatenate([grid.ravel(), padding])
    lines = []
    for step in _steps(grid):
        whole_steps = flat[: len(flat) // step * step]
        lines.append(whole_steps.reshape(-1, step).T.ravel())
    return lines


def pairs_and_runs(grid: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours by (direction, level, level), and runs by (direction, level, length)."""
    lines = _lines_by_direction(grid)
    joined = np.concatenate(lines)
    starts = _run_starts(joined)
    levels = joined[starts]
    lengths = np.diff(starts).clip(max=longest)  # only a run of border can be longer
    direction_ends = np.cumsum([len(line) for line in lines])
    directions = direction_ends.searchsorted(starts[:-1], "right")
    kinds = directions * LEVELS + levels[:-1]

    runs = _tally(kinds * longest + lengths - 1, DIRECTIONS, LEVELS, longest)[:, 1:]
    # Unlike neighbours are where one run meets the next, and like ones lie within runs.
    pairs = _tally(kinds * LEVELS + levels[1:], DIRECTIONS, LEVELS, LEVELS)[:, 1:, 1:]
    diagonal = np.arange(LEVELS - 1)
    pairs[:, diagonal, diagonal] = runs @ np.arange(longest)
    return pairs + pairs.swapaxes(1, 2), runs


def neighbourhoods(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels by (level, number of equal neighbours), and by level their summed differences.

    A pixel's difference is its distance from its neighbours' mean.
    """
    flat = grid.ravel()
    margin = grid.shape[1] + 1
    centre = flat[margin:-margin]
    equal, total, count = np.zeros((3, len(centre)), np.uint8)
    for step in _steps(grid):
        for start in (margin - step, margin + step):
            neighbour = flat[start : start + len(centre)]
            equal += neighbour == centre
            total += neighbour
            count += neighbour > 0
    gap = (centre * count).astype(np.int8) - total.astype(np.int8)
    differences = np.abs(gap) / np.maximum(count, 1)
    dependences = _tally(centre * (NEIGHBOURS + 1) + equal, LEVELS, NEIGHBOURS + 1)
    return dependences[1:], np.bincount(centre, differences, LEVELS)[1:]


def _touching_runs(grid: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The numbers (2, pairs) of the runs of one level that touch across rows."""
    flat = grid.ravel()
    levels = flat[starts]
    inside = np.flatnonzero(levels)
    _, *downwards = _steps(grid)
    pairs = []
    # Of two touching runs, one starts beside the other.
    for step in [*downwards, *(-step for step in downwards)]:
        own = inside[flat[starts[inside] + step] == levels[inside]]
        other = starts.searchsorted(starts[own] + step, "right") - 1
        pairs.append([own, other])
    return np.concatenate(pairs, axis=1)


def zones(grids: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Connected zones by (box, level, size), and those sizes. One graph joins every box's runs."""
    edges = []
    run_kinds = []  # the box and the level, as one number
    run_lengths = []
    run_count = 0
    for box, grid in enumerate(grids):
        starts = _run_starts(grid.ravel())
        edges.append(run_count + _touching_runs(grid, starts))
        run_kinds.append(box * LEVELS + grid.ravel()[starts].astype(int))
        run_lengths.append(np.diff(starts, append=grid.size))
        run_count += len(starts)
    ends = np.concatenate(edges, axis=1)
    graph = sparse.coo_array((np.ones(ends.shape[1]), ends), (run_count, run_count))
    zone_count, zone_of_run = connected_components(graph, directed=False)

    zone_kinds = np.zeros(zone_count, int)
    zone_kinds[zone_of_run] = np.concatenate(run_kinds)
    zone_sizes = np.bincount(zone_of_run, np.concatenate(run_lengths))
    is_inside = zone_kinds % LEVELS > 0
    sizes, size_of = np.unique(zone_sizes[is_inside], return_inverse=True)
    found = _tally(zone_kinds[is_inside] * len(sizes) + size_of, len(grids), LEVELS, len(sizes))
    return found[:, 1:], sizes
