"""Walking a graph along paths of relations.

A path visits no entity twice. Its *fan* is the product, over its steps, of how many entities each
step could have gone to. Paths whose fan is above `cap` are not followed. The inverses of the fans
add up to 1 at most, so no more than `cap` paths of one type start at one entity.

Edges are sorted by entity, relation and end. A *run* is those of one entity and relation. The
inverse of relation r is ``r ^ flip``. A training fact's own edge and its inverse are left out.
"""

import math
from typing import TypeAlias

import numpy as np

from coembed.core.arrays import FloatArray, IntArray
from coembed.kernels.compile import helper, kernel

# Each entity's first run, each run's relation and first edge, and each edge's end.
Edges: TypeAlias = tuple[IntArray, IntArray, IntArray, IntArray]

LONGEST = 3


@helper
def _place(ascending: IntArray, first: int, last: int, wanted: int) -> int:
    """Return where `wanted` is among ``ascending[first:last]``, or -1."""
    count = last - first
    while count > 1:
        half = count >> 1
        first += half * (ascending[first + half] <= wanted)
        count -= half
    return first if count and ascending[first] == wanted else -1


@kernel
def follow_types(
    edges: Edges,
    types: IntArray,
    queries: tuple[IntArray, IntArray],
    rule: tuple[int, int, int],
    cells: tuple[IntArray, IntArray],
    entries: tuple[IntArray, IntArray, FloatArray],
    n_paths: IntArray,
) -> tuple[int, int]:
    """List where each of the sorted `types` leads, until `entries` might overflow.

    `queries` are sources and answers, and `rule` is their relation, `flip` and `cap`. An answer
    from 0 up marks a training fact: it gets the query's first cell, and the query's other known
    answers get none. `cells` takes each query's first cell and each cell's entity. `entries` takes
    a cell, a type, and the sum of the inverse fans of its paths. Each type's paths are added to
    `n_paths`. Return how many queries were done, and how many entries they have.
    """
    first_runs, relations, first_edges, ends = edges
    (relation, flip, cap), (sources, answers), (starts, targets) = rule, queries, cells
    entry_cells, entry_types, chances = entries
    size = first_runs.size - 1
    cell_of, entry_of = np.full(size, -1, np.int32), np.full(size, -1, np.int32)
    seen_by = np.full(size, -1, np.int32)
    # The paths so far, by their length: where each is, where it was before, and its fan.
    front = np.empty((LONGEST + 1, cap, 3), np.int32)
    widths = np.zeros(LONGEST + 1, np.int64)
    n_cells = n_entries = 0
    starts[0] = 0
    for query in range(sources.size):
        if max(n_entries, n_cells) + len(types) * min(cap, size) >= chances.size:
            return query, n_entries
        source, answer = sources[query], answers[query]
        first_known = last_known = 0
        if answer >= 0:
            run = _place(relations, first_runs[source], first_runs[source + 1], relation)
            first_known, last_known = first_edges[run], first_edges[run + 1]
            seen_by[answer], cell_of[answer], targets[n_cells] = query, n_cells, answer
            n_cells += 1
        front[0, 0, 0], front[0, 0, 1], front[0, 0, 2], widths[0] = source, source, 1, 1
        for kind in range(len(types)):
            shared = kind > 0
            n_steps = 0
            for length in range(LONGEST):
                step = types[kind, length]
                if step < 0:
                    break
                shared = shared and types[kind - 1, length] == step
                if not shared:
                    width = 0
                    for k in range(widths[length]):
                        here, before = front[length, k, 0], front[length, k, 1]
                        run = _place(relations, first_runs[here], first_runs[here + 1], step)
                        if run < 0:
                            continue
                        own = answer >= 0 and here == source and step == relation
                        less = own or (here == answer and step == relation ^ flip)
                        fan = front[length, k, 2] * (first_edges[run + 1] - first_edges[run] - less)
                        if fan > cap:
                            continue
                        for edge in range(first_edges[run], first_edges[run + 1]):
                            end = ends[edge]
                            if (end == source) | (end == here) | (end == before):
                                continue
                            if not (own and end == answer):
                                front[length + 1, width, 0], front[length + 1, width, 1] = end, here
                                front[length + 1, width, 2] = fan
                                width += 1
                    widths[length + 1] = width
                n_steps += 1
            first_entry = n_entries
            n_paths[kind] += widths[n_steps]
            for k in range(widths[n_steps]):
                end = front[n_steps, k, 0]
                if seen_by[end] != query:
                    seen_by[end], cell_of[end] = query, -1
                    if _place(ends, first_known, last_known, end) < 0:
                        cell_of[end], targets[n_cells] = n_cells, end
                        n_cells += 1
                if cell_of[end] < 0:
                    continue
                if entry_of[end] < first_entry:
                    entry_of[end] = n_entries
                    entry_cells[n_entries], entry_types[n_entries] = cell_of[end], kind
                    chances[n_entries] = 0.0
                    n_entries += 1
                chances[entry_of[end]] += 1.0 / front[n_steps, k, 2]
        starts[query + 1] = n_cells
    return sources.size, n_entries


@helper
def _slot(codes: IntArray, code: int) -> int:
    """Return the place of `code` in a hash table, or the free one that it would take."""
    slot = (code * 0x1E3779B97F4A7C15 >> 24) & (codes.size - 1)
    while codes[slot] >= 0 and codes[slot] != code:
        slot = (slot + 1) & (codes.size - 1)
    return slot


@kernel
def find_types(
    edges: Edges,
    backward_fans: IntArray,
    facts: tuple[IntArray, IntArray, FloatArray],
    rule: tuple[int, int, int],
    limits: tuple[int, int, int],
    table: tuple[IntArray, IntArray, FloatArray],
) -> None:
    """Tally the types of the paths that join the two ends of each fact.

    `facts` are sources, answers and each answer's prior chance. `limits` are the longest path, the
    base in which a type is a number whose digits are its relations plus one, and the steps after
    which to stop, or to go on without the longest paths. The hash `table` takes each type's number,
    how many facts it joins, and the sum over those of
    ``log(1 + chance of a walk of that type / prior chance)``.
    """
    first_runs, relations, first_edges, ends = edges
    (relation, flip, cap), (longest, base, work) = rule, limits
    (sources, answers, priors), (codes, supports, gains) = facts, table
    # The edges into the answer, as a linked list for each entity that they come from.
    heads, links = np.full(first_runs.size - 1, -1, np.int64), np.empty((ends.size, 2), np.int64)
    chances, touched = np.zeros(codes.size), np.empty(codes.size, np.int64)
    front = np.empty((ends.size + 1, 3), np.int64)  # A stack of paths: entity, type and fan.
    room = codes.size // 2
    for fact in range(sources.size):
        source, answer = sources[fact], answers[fact]
        if work <= 0 and longest == LONGEST:
            longest, work = LONGEST - 1, limits[2]
        if work <= 0 or source == answer:
            continue
        for run in range(first_runs[answer], first_runs[answer + 1]):
            for edge in range(first_edges[run], first_edges[run + 1]):
                own = ends[edge] == source and relations[run] == relation ^ flip
                if backward_fans[edge] <= cap and not own:
                    links[edge, 0], links[edge, 1] = heads[ends[edge]], relations[run] ^ flip
                    heads[ends[edge]] = edge
        front[0, 0], front[0, 1], front[0, 2] = source, 0, 1
        width = 1
        n_touched = 0
        while width and work > 0:
            width -= 1
            here, code, fan = front[width, 0], front[width, 1], front[width, 2]
            edge = heads[here]
            while edge >= 0:
                work -= 4
                whole, own_code = fan * backward_fans[edge], code * base + links[edge, 1] + 1
                if whole <= cap:
                    slot = _slot(codes, own_code)
                    if codes[slot] < 0 and room > 0:
                        codes[slot] = own_code
                        room -= 1
                    if codes[slot] >= 0:
                        if chances[slot] == 0:
                            touched[n_touched] = slot
                            n_touched += 1
                        chances[slot] += 1 / whole
                edge = links[edge, 0]
            length = int(code > 0) + int(code >= base)
            if length + 1 >= longest:
                continue
            for run in range(first_runs[here], first_runs[here + 1]):
                own = here == source and relations[run] == relation
                further = fan * (first_edges[run + 1] - first_edges[run] - own)
                for edge in range(first_edges[run], first_edges[run + 1] if further <= cap else 0):
                    end, work = ends[edge], work - 1
                    useful = heads[end] >= 0 or length + 2 < longest
                    if useful and end != source and end != here and end != answer:
                        front[width, 0], front[width, 1] = end, code * base + relations[run] + 1
                        front[width, 2] = further
                        width += 1
        for k in range(n_touched):
            slot = touched[k]
            supports[slot] += 1
            gains[slot] += math.log1p(chances[slot] / priors[fact])
            chances[slot] = 0.0
        for edge in range(first_edges[first_runs[answer]], first_edges[first_runs[answer + 1]]):
            heads[ends[edge]], work = -1, work - 1
