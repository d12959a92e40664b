"""The plan of an SLCCA run: which columns share a block, and by which formulation the blocks are solved."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from dfs.engine.cost import Stage
from dfs.numerics.geometry import SLAB, STRIP, Shape, batches, shuffled_strips, spans

Formulation = Literal["gram", "dual", "triangle", "direct"]

PANEL = 2560  # the side of a tile of a Gram matrix
_WIDEST_UNSECTIONED = 2 * SLAB
_ITERATIONS_PER_DRAW = 10
_CELL_COST = 80  # adding one cell's product to a block costs as much as multiplying this many more columns
_DUAL_BYTES = 64 * 2**20  # the most dual weights that one pass maps back to the columns
_OVERHEAD = 20 * 2**20
_SMALL_TASK = 475 * 10**6  # the memory of a task on a worker of 750 MB
_SECTIONS_PER_THREAD = 4  # from here on, whole sections keep every thread busy


@dataclass(frozen=True, eq=False)
class Section:
    """Columns that are read together, and partitioned among themselves in several iterations."""

    columns: np.ndarray  # sorted positions among the usable columns
    labels: np.ndarray  # (iterations, columns): each column's block
    n_labels: int
    n_blocks: int  # the labels from here on mark columns that were not drawn

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield each block's sorted positions in the section, iteration by iteration."""
        for labels in self.labels:
            ends = np.cumsum(np.bincount(labels, minlength=self.n_labels))
            yield from np.split(np.argsort(labels, kind="stable"), ends)[: self.n_blocks]


@dataclass(frozen=True)
class Request:
    """What the user asked for, on a table of usable columns."""

    shape: Shape
    itemsize: int
    n_vectors: int  # targets, and columns forced in
    n_partitions: int
    n_iterations: int
    seed: int
    subset_size: int | None = None
    groups: np.ndarray | None = field(default=None, repr=False, compare=False)  # each column's block, from 0
    pivoted: bool = False
    spectral: bool = False  # whether blocks need an eigendecomposition, and its workspace
    may_raise_partitions: bool = False
    lfda_class: int = 0  # the size of the largest class, if blocks are solved by LFDA

    @property
    def is_random(self) -> bool:
        return self.subset_size is None and self.groups is None and self.n_partitions > 1

    @property
    def read_bytes(self) -> int:
        """The bytes of a value as it is stored, and as float64."""
        return self.itemsize + 8

    @property
    def n_copies(self) -> int:
        """How many matrices of a block's size its solution needs."""
        return 5 if self.spectral else 1


class _Cost(NamedTuple):
    stages: list[Stage]
    kept: int  # the bytes that pass from one to the next, which a task that runs them all must hold


@dataclass(frozen=True)
class Plan:
    """A request, and how it is carried out.

    With one section, partitions are uniformly random. A table too large for that is dealt into sections of whole
    strips, anew every few iterations, and each section is partitioned within itself.
    """

    request: Request
    formulation: Formulation
    n_partitions: int
    n_sections: int = 1
    depth: int = 1  # dual: the iterations that one pass serves
    holds_section: bool = False  # direct: whether a section is read once and kept
    at_once: int = 1  # the sections under way at once
    whole_sections: bool = False  # whether one task does all the work of a section

    @property
    def n_iterations(self) -> int:
        """A partition that cannot vary is solved once."""
        request = self.request
        return request.n_iterations if request.is_random or request.subset_size is not None else 1

    @property
    def block_width(self) -> int:
        request = self.request
        if request.groups is not None:
            return int(np.bincount(request.groups).max())
        return request.subset_size or math.ceil(request.shape[1] / self.n_partitions)

    @property
    def _draws(self) -> list[int]:
        size = _ITERATIONS_PER_DRAW if self.n_sections > 1 else self.n_iterations
        return [len(draw) for draw in batches(range(self.n_iterations), size)]

    def sections(self) -> Iterator[Section]:
        """Yield the sections, which together hold every iteration's every block."""
        request, rng = self.request, np.random.default_rng(self.request.seed)
        everything = np.arange(request.shape[1])
        if request.groups is not None:
            yield Section(everything, request.groups[None], self.n_partitions, self.n_partitions)
        elif request.subset_size is not None:
            labels = _shuffled(rng, (everything >= request.subset_size).astype(np.uint8), self.n_iterations)
            drawn = np.flatnonzero((labels == 0).any(axis=0))
            yield Section(drawn, labels[:, drawn], 2, 1)
        else:
            widths = np.diff(len(everything) * np.arange(self.n_partitions + 1) // self.n_partitions)
            shares = np.array_split(widths, self.n_sections)
            for n_iterations in self._draws:
                dealt = np.split(shuffled_strips(everything, rng), np.cumsum([share.sum() for share in shares]))
                for columns, share in zip(dealt, shares, strict=False):
                    labels = np.repeat(np.arange(len(share), dtype=np.min_scalar_type(len(share))), share)
                    yield Section(np.sort(columns), _shuffled(rng, labels, n_iterations), len(share), len(share))

    @property
    def dual_width(self) -> int:
        """The most columns that a task of the dual formulation reads at once, each with all its rows."""
        return max(STRIP, min(2 * SLAB, 2**23 // self.request.shape[0] // STRIP * STRIP))

    @property
    def n_passes(self) -> int:
        """The passes of the dual formulation over a section, for one draw."""
        return math.ceil(self._draws[0] / self.depth)

    @property
    def iterations_per_map(self) -> int:
        """The iterations whose dual weights are mapped back to the columns in one pass."""
        per_iteration = 8 * self.request.shape[0] * self._section_labels * self.request.n_vectors
        return max(1, _DUAL_BYTES // per_iteration // self.depth) * self.depth

    @property
    def _section_labels(self) -> int:
        return 2 if self.request.subset_size else math.ceil(self.n_partitions / self.n_sections)

    @property
    def _section_width(self) -> int:
        n_blocks = self.n_iterations if self.request.subset_size else self._section_labels
        return min(self.request.shape[1], self.block_width * n_blocks)

    @property
    def _n_reads(self) -> int:
        """How many sections there are over all draws."""
        return len(self._draws) * self.n_sections

    @property
    def _n_solves(self) -> int:
        order = min(self.request.shape[0], self.block_width)
        return math.ceil(self.n_iterations * self.n_partitions / blocks_per_task(order))

    @property
    def _one_pass(self) -> float:
        """How much of the table one pass reads: a strip that two sections share is read by both."""
        return 1 + (self.n_sections - 1) * min(1, STRIP / self.request.shape[1])

    @property
    def stages(self) -> list[Stage]:
        cost = {"gram": self._gram, "triangle": self._triangle, "dual": self._dual, "direct": self._direct}
        stages, kept = cost[self.formulation]()
        if self.whole_sections:
            vectors = 8 * self.request.shape[0] * self.request.n_vectors
            memory = max(stage.memory for stage in stages) + kept + vectors
            stages = [Stage("solve sections", self._n_reads, sum(stage.passes for stage in stages), memory)]
        return [replace(stage, memory=stage.memory + _OVERHEAD) for stage in stages]

    def _gram(self) -> _Cost:
        request, w, b = self.request, self._section_width, self.block_width
        n, c, panels = request.shape[0], request.n_vectors, spans(w, PANEL)
        side, n_tiles = max(map(len, panels)), len(panels) * (len(panels) + 1) // 2
        n_leaves = len(runs_of(spans(n), 1))
        leaf = min(n, SLAB) * side * (request.read_bytes + 8 * (len(panels) > 1))
        leaf += 8 * side * (side + c) * min(2, len(panels))
        tiles = 4 * w * (w + side) + 8 * w * c
        passes = len(self._draws) * len(panels) * self._one_pass
        summing = Stage("Gram matrices", self._n_reads * n_tiles * n_leaves, passes, max(leaf, 24 * side**2))
        solving = Stage(
            "solve blocks", self._n_solves, 0, tiles + 8 * request.n_copies * b * b + 8 * min(b, side) * side
        )
        return _Cost([summing, solving], tiles + 8 * side**2 * (n_leaves - 1).bit_length())

    def _triangle(self) -> _Cost:
        n, w = self.request.shape[0], self._section_width
        order, n_slabs = w + self.request.n_vectors, len(spans(n))
        leaf = min(n, SLAB) * order * (self.request.read_bytes + 16) + 16 * order**2
        passes = len(self._draws) * self._one_pass
        factoring = Stage("triangular factors", self._n_reads * n_slabs, passes, max(leaf, 48 * order**2))
        solving = Stage("solve blocks", self._n_solves, 0, 8 * w * (w + 4 * self.block_width))
        return _Cost([factoring, solving], 8 * order**2 * n_slabs.bit_length())

    def _dual(self) -> _Cost:
        request, n, slabs = self.request, self.request.shape[0], spans(self._section_width, self.dual_width)
        width = min(self._section_width, self.dual_width)
        sums, slab = 4 * n * n * (1 + self.depth * (self._section_labels - 1)), n * width * request.read_bytes
        passes = sum(math.ceil(count / self.depth) for count in self._draws)
        maps = sum(math.ceil(count / self.iterations_per_map) for count in self._draws)
        duals = min(self.iterations_per_map, self._draws[0]) * self._section_labels * request.n_vectors * 8
        n_leaves = passes * self.n_sections * len(runs_of(slabs, self.n_passes))
        stages = [
            Stage("kernel matrices", n_leaves, passes * self._one_pass, max(sums + 12 * n * n + slab, 3 * sums)),
            Stage("solve blocks", self.n_iterations * self.n_partitions, 0, sums + 8 * n * n * (request.n_copies + 2)),
            Stage(
                "map back", maps * self.n_sections * len(slabs), maps * self._one_pass, slab + duals * (n + 3 * width)
            ),
        ]
        return _Cost(stages, sums * (self.n_passes + (len(slabs) - 1).bit_length()) + duals * n)

    def _direct(self) -> _Cost:
        request, (n, p), b = self.request, self.request.shape, self.block_width
        work = n * b * (request.read_bytes + 16) + 8 * request.n_copies * min(n, b) ** 2
        if request.lfda_class:
            from dfs.numerics.lfda import lfda_memory

            work = n * b * request.read_bytes + lfda_memory(n, b, request.lfda_class)
        if self.holds_section:
            held, passes = n * self._section_width * request.read_bytes, len(self._draws) * self._one_pass
            return _Cost([Stage("solve blocks", self._n_reads + self._n_solves, passes, work + held)], 0)
        passes = self.n_iterations * self.n_partitions * min(1 / self.n_sections, STRIP * b / p)
        return _Cost([Stage("solve blocks", self._n_solves, passes, work)], 0)

    @property
    def memory(self) -> int:
        return max(stage.memory for stage in self.stages)


def _shuffled(rng: np.random.Generator, labels: np.ndarray, count: int) -> np.ndarray:
    return rng.permuted(np.tile(labels, (count, 1)), axis=1)


def runs_of(slabs: list[range], n_sums: int, streams: bool = True) -> list[list[range]]:
    """Group the slabs of each of ``n_sums`` sums into tasks, so that a task's large result is worth sending."""
    size = max(1, min(16, len(slabs) * n_sums // 16)) if streams else 1
    count = math.ceil(len(slabs) / size)
    return [slabs[len(slabs) * i // count : len(slabs) * (i + 1) // count] for i in range(count)]


def blocks_per_task(order: int) -> int:
    """Return how many blocks to solve in one task, given the order of their matrices."""
    return max(1, min(256, 10**9 // order**3))


def _candidates(request: Request, n_partitions: int, n_sections: int, at_once: int) -> Iterator[Plan]:
    """Yield the ways to solve the blocks, fastest first. They agree to rounding."""
    plan = Plan(request, "direct", n_partitions, n_sections, at_once=at_once if n_sections > 1 else 1)
    n, p = request.shape
    if request.pivoted and n > p / n_sections:
        yield replace(plan, formulation="triangle")
    elif not request.pivoted and not request.lfda_class:
        if plan.block_width > n:
            labels, width = plan._section_labels, min(p // n_sections, plan.dual_width)
            depths = range(1, min(8, plan._draws[0]) + 1)
            for depth in sorted(depths, key=lambda m: (width + _CELL_COST * labels**m) / m):
                yield replace(plan, formulation="dual", depth=depth)
        elif request.is_random or p <= _WIDEST_UNSECTIONED or n_partitions == 1 == plan.n_iterations:
            yield replace(plan, formulation="gram")
    yield replace(plan, holds_section=True)
    yield plan


def _sections_for(n_partitions: int, n_columns: int) -> int:
    """Return the number of sections that are about a slab wide, with at least two blocks in each."""
    return max(1, min(n_partitions // 2, math.ceil(n_columns / SLAB)))


def _first_that_fits(plans: list[Plan], memory: int) -> Plan:
    return next((plan for plan in plans if plan.memory <= memory), None) or min(plans, key=lambda plan: plan.memory)


def _layout(request: Request) -> tuple[int, int]:
    """Return the numbers of partitions and of sections. They decide the ranking, so the workers have no say in them.

    Where the request allows it, partitions are added until small workers will do: Özkaptan's "future work".
    """
    p = request.shape[1]
    asked = int(request.groups.max()) + 1 if request.groups is not None else min(request.n_partitions, p)
    if not request.is_random:
        return 1 if request.subset_size else asked, 1
    layouts = [(asked, _sections_for(asked, p) if p > _WIDEST_UNSECTIONED else 1)]
    for n_sections in (math.ceil(p / width) for width in (SLAB, SLAB // 2)):
        if 2 * n_sections <= (p if request.may_raise_partitions else asked):
            layouts.append((max(asked, 2 * n_sections), n_sections))
    widest = replace(request, itemsize=8)  # nor has the type of the values
    plan = _first_that_fits([plan for layout in layouts for plan in _candidates(widest, *layout, 1)], _SMALL_TASK)
    return plan.n_partitions, plan.n_sections


def make_plan(request: Request, memory: int, n_threads: int, streams: bool = True) -> Plan:
    """Return the fastest plan whose tasks fit ``memory``, or else the smallest."""
    plan = _first_that_fits(list(_candidates(request, *_layout(request), max(2, n_threads))), memory)
    if streams and plan.n_sections >= _SECTIONS_PER_THREAD * n_threads:
        # Spread over tasks, so many sections would keep a scheduler busier than its workers.
        whole = replace(plan, whole_sections=True, at_once=max(plan.n_sections, SLAB))
        return whole if whole.memory <= memory else plan
    return plan
