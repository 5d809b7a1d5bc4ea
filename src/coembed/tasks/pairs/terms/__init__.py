"""Terms that a recommender adds to its low-rank scores."""

from coembed.tasks.pairs.terms.base import ScoreTerm
from coembed.tasks.pairs.terms.basket import Basket
from coembed.tasks.pairs.terms.item_to_item import ItemToItem
from coembed.tasks.pairs.terms.repeats import Repeats
from coembed.tasks.pairs.terms.sequence import Sequence
from coembed.tasks.pairs.terms.trend import Trend

TERMS: dict[str, type[ScoreTerm]] = {
    "item_to_item": ItemToItem,
    "sequence": Sequence,
    "repeats": Repeats,
    "trend": Trend,
    "basket": Basket,
}
