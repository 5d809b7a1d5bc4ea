"""What the argument `paths` stands for."""

from coembed.core.errors import InputError
from coembed.tasks.triples.paths.graph import LONGEST
from coembed.tasks.triples.paths.term import MOST_TYPES
from coembed.training.memory import check_memory
from coembed.training.parameters import Arguments


def paths_asked(
    arguments: Arguments,
    searched: bool,
    unlisted_are_negative: bool,
    n_facts: int,
    n_relations: int,
) -> int:
    """Return the longest path. Where paths cannot be used, "auto" is 0 and a number is refused."""
    if not (longest := LONGEST * searched if arguments.paths == "auto" else int(arguments.paths)):
        return 0
    # Each relation, inverses included, has a weight for the counts of every other.
    needed = 5e8 + 800.0 * n_facts + 24.0 * n_relations * (n_relations + 4 * MOST_TYPES)
    try:
        if not unlisted_are_negative:
            raise InputError(
                "Paths are weighed against the links that are not listed, so they need "
                "unlisted='negative'. Set that, or paths=0."
            )
        what = f"paths={longest} on {n_facts:,} links of {n_relations // 2:,} relations"
        check_memory(needed, what, "Merge or drop rare relations, or use paths=0.")
    except InputError:
        if arguments.paths != "auto":
            raise
        return 0
    return longest
