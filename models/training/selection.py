"""GA-CFS: a genetic algorithm that looks for the columns with the best merit (Hall 1999)."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

from models.training.fitting import Array

POPULATION, GENERATIONS, TOURNAMENT = 100, 50, 3
CROSSOVER, MUTATION = 0.8, 0.05
BEST_SUBSETS = 3


def merit(subsets: Array, relevance: Array, redundancy: Array) -> Array:
    """Compute Hall's k·r_cf / sqrt(k + k(k-1)·r_ff), for each row of a matrix of subsets.

    With ones on the diagonal of `redundancy`, the term under the root is the sum of the subset's block.
    """
    chosen = subsets.astype(np.float64)
    blocks = ((chosen @ redundancy) * chosen).sum(axis=1)
    return chosen @ relevance / np.sqrt(np.maximum(blocks, 1))


def correlations(X: Array, y: Array) -> tuple[Array, Array]:
    """Return the columns' absolute correlations with the target and with each other. A constant has none."""
    covariance = np.cov(np.column_stack([X, y]), rowvar=False)
    spread = np.sqrt(covariance.diagonal())
    spread = np.where(spread > 1e-12, spread, np.inf)
    matrix = abs(covariance / spread / spread[:, None])
    np.fill_diagonal(matrix, 1)
    return matrix[-1, :-1], matrix[:-1, :-1]


class GeneticSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, the selector has the best subsets as `subsets_`."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> GeneticSelector:
        X, y = validate_data(self, X, y)
        relevance, redundancy = correlations(X, y)
        rng = np.random.default_rng(self.random_state)
        # Each chromosome has a density of its own, so small subsets are there from the start.
        population = rng.random((POPULATION, X.shape[1])) < rng.random((POPULATION, 1))
        met = []
        for _ in range(GENERATIONS):
            fitness = merit(population, relevance, redundancy)
            met.append(population)
            population = _offspring(population, fitness, rng)
        met += _climb(population[0], relevance, redundancy)

        subsets = np.concatenate(met)
        subsets = subsets[subsets.any(axis=1)]
        merits = merit(subsets, relevance, redundancy)
        ranked = subsets[np.lexsort((subsets.sum(axis=1), -merits.round(12)))]
        best = {subset.tobytes(): subset for subset in ranked[: BEST_SUBSETS * POPULATION]}
        self.subsets_: list[Array] = list(best.values())[:BEST_SUBSETS]
        return self

    def _get_support_mask(self) -> Array:
        return self.subsets_[0]


def _offspring(population: Array, fitness: Array, rng: np.random.Generator) -> Array:
    size, genes = population.shape
    rivals = rng.integers(size, size=(2, size, TOURNAMENT))
    winners = np.take_along_axis(rivals, fitness[rivals].argmax(axis=2)[..., None], axis=2)[..., 0]
    cuts = np.where(rng.random(size) < CROSSOVER, rng.integers(genes, size=size) + 1, genes)
    children = np.where(np.arange(genes) < cuts[:, None], population[winners[0]], population[winners[1]])
    children ^= rng.random((size, genes)) < MUTATION
    children[0] = population[fitness.argmax()]
    return children  # type: ignore[no-any-return]


def _climb(subset: Array, relevance: Array, redundancy: Array) -> list[Array]:
    """Flip one gene at a time while that helps, since mutation at 5% of many genes rarely flips just one.

    Return the neighbours that were looked at.
    """
    met = []
    while True:
        near = np.vstack([subset, subset ^ np.eye(len(subset), dtype=bool)])
        met.append(near)
        best = (merit(near, relevance, redundancy) - 1e-12 * near.sum(axis=1)).argmax()
        if best == 0:
            return met
        subset = near[best]
