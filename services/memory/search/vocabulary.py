"""How common each term is in a collection, and how alike that makes two texts."""

from collections.abc import Sequence

import numpy as np

from wakeline.services.memory.search.corpus import Scores, rarity
from wakeline.services.memory.search.terms import Terms

SLOTS = 2**20


class Vocabulary:
    def __init__(self) -> None:
        self.texts = 0
        self.holders = np.zeros(SLOTS, np.int32)

    def count(self, terms: Terms, change: int) -> None:
        self.texts += change
        self.holders[terms.ids % SLOTS] += change


def weighted_cosines(query: Terms, texts: Sequence[Terms], vocabularies: Sequence[Vocabulary]) -> Scores:
    """TF-IDF cosines. Unlike BM25, they count against a text the rare terms that the query lacks."""

    def weights(terms: Terms) -> Scores:
        holders = np.sum([each.holders[terms.ids % SLOTS] for each in vocabularies], axis=0)
        rarities = rarity(holders, sum(each.texts for each in vocabularies))
        return np.asarray((1 + np.log(terms.counts)) * rarities, np.float32)

    if not texts or not len(query.ids):
        return np.zeros(len(texts), np.float32)
    joined = Terms(np.concatenate([each.ids for each in texts]), np.concatenate([each.counts for each in texts]))
    owners = np.repeat(np.arange(len(texts)), [len(each.ids) for each in texts])
    ours, theirs = weights(query), weights(joined)
    places = np.searchsorted(query.ids, joined.ids) % len(query.ids)
    products = np.bincount(owners, theirs * ours[places] * (query.ids[places] == joined.ids), len(texts))
    lengths = np.sqrt(np.bincount(owners, theirs**2, len(texts))) * np.linalg.norm(ours)
    return np.asarray(products / np.maximum(lengths, 1e-9), np.float32)
