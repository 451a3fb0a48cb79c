"""The structured perceptron: a tag for each row of a sequence, chosen together."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.metrics import accuracy_score

from fastml import checks, matrices, tagging, threads
from fastml.checks import Array
from fastml.estimators import targets
from fastml.estimators.base import TableEstimator
from fastml.estimators.targets import Labels
from fastml.moments import FLOAT64
from fastml.preprocessing import LINEAR, RAW, UNCENTRED, Preprocessor, Table
from fastml.segments import segment_edges
from fastml.source import Source
from fastml.tagging import Chain


@dataclass(frozen=True, eq=False)
class Tagger:
    preprocessor: Preprocessor
    labels: Labels
    chain: Chain
    mistakes: tuple[int, ...]  # one an epoch

    def __post_init__(self) -> None:
        sizes = self.preprocessor.feature_count, len(self.labels.classes)
        if sizes != (self.chain.features, self.chain.tags):
            raise ValueError("The weights do not fit the columns and the tags.")


@dataclass(eq=False, repr=False, kw_only=True)
class StructuredPerceptron(TableEstimator[Tagger]):
    """Tags sequences, such as the words of sentences (Collins, 2002).

    A path of tags scores the sum of `x·coef_[tag] + intercept_[tag]` over its rows, of
    `transitions_[tag, next tag]`, and of `start_` and `end_` at its ends. Viterbi's algorithm
    finds the best path. When that is wrong, the weights move from it towards the right one.

    Parameters
    ----------
    max_iter : int
        Epochs. Those after one without a mistake count in the mean, but need not be run.
    average : bool
        Keep the mean of the weights over all visits to a sequence, rather than the last ones.
    shuffle : bool
        Visit the sequences in a new order each epoch.
    preprocess : "auto" or None
        "auto" standardises a table. Rows that are sparse or mostly zeros are scaled, not centred.
    random_state : int, NumPy generator or None
    n_jobs : int, "auto" or None
        The most threads for tagging. Results do not depend on it.

    Examples
    --------
    Only the first row says which tag it has; the others follow by alternating.

    >>> X, y = [[1], [0], [0], [-1], [0], [0]], ["a", "b", "a", "b", "a", "b"]
    >>> model = StructuredPerceptron(random_state=0).fit(X, y, lengths=[3, 3])
    >>> "".join(model.predict([[-1], [0], [0]]))
    'bab'
    """

    max_iter: int = 10
    average: bool = True
    shuffle: bool = True
    preprocess: str | None = "auto"
    random_state: Any = None
    n_jobs: int | str | None = "auto"

    def fit(self, X: Any, y: Any, lengths: Any = None) -> Self:
        """X and y hold the sequences end to end, and `lengths` their rows; None is one sequence."""
        epochs = checks.integer("max_iter", self.max_iter)
        average, shuffle = (
            checks.flag("average", self.average),
            checks.flag("shuffle", self.shuffle),
        )
        threads.check_n_jobs(self.n_jobs)
        rng, table = np.random.default_rng(checks.seed(self.random_state)), _table(X)
        edges = segment_edges(lengths, table.shape[0])
        labels, codes = targets.learn_labels(y, table.shape[0], None)
        tags = checks.integer("The number of tags in y", len(labels.classes), 2, tagging.MAX_TAGS)
        preprocessor = self._fit_preprocessor(table)
        is_mapped = matrices.is_mapped(table.matrix)
        source = (
            preprocessor.checked_source(table)
            if is_mapped
            else Source(preprocessor.transform(table))
        )
        trainer = tagging.Trainer(source, edges, codes, tags)
        mistakes: list[int] = []
        while len(mistakes) < epochs and mistakes[-1:] != [0]:
            mistakes.append(
                trainer.visit((rng.permutation if shuffle else np.arange)(len(edges) - 1))
            )
        chain = trainer.finish(average, skipped=(epochs - len(mistakes)) * (len(edges) - 1))
        self._fitted = Tagger(preprocessor, labels, chain, tuple(mistakes))
        return self

    def _fit_preprocessor(self, table: Table) -> Preprocessor:
        style, matrix = LINEAR if self._prepares else RAW, table.matrix
        if style == LINEAR and matrix is not None:
            if matrices.is_sparse(matrix):
                style = UNCENTRED
            elif np.count_nonzero(matrix) < matrix.size / 4 and np.isfinite(matrix).all():
                style, table = UNCENTRED, Table(scipy.sparse.csr_array(matrix))
        owner = type(self).__name__
        return Preprocessor.fit(table, style, FLOAT64, owner=owner, in_place=True).preprocessor

    def predict(self, X: Any, lengths: Any = None) -> Array:
        """A tag for each row, end to end."""
        model, preprocessor, codes = self._model, self.preprocessor_, None
        if lengths is None and preprocessor.takes_sparse:
            codes = tagging.try_shortcut(model.chain, X, preprocessor.encoding.scales)
        if codes is None:
            matrix = preprocessor.transform(_table(X))
            edges = segment_edges(lengths, matrix.shape[0])
            codes = tagging.decode(model.chain, matrix, edges, self.n_jobs)
        return model.labels.classes[codes]

    def score(self, X: Any, y: Any, lengths: Any = None) -> float:
        """The share of the tags that are right."""
        return float(accuracy_score(y, self.predict(X, lengths)))

    @property
    def classes_(self) -> Array:
        return self._model.labels.classes

    @property
    def coef_(self) -> Array:
        """(tags, features), in the user's units."""
        return self._model.chain.parts()[0].T * self.preprocessor_.affine()[1]

    @property
    def intercept_(self) -> Array:
        return self._model.chain.parts()[2] - self.coef_ @ self.preprocessor_.affine()[0]

    @property
    def transitions_(self) -> Array:
        """(tag, next tag)."""
        return self._model.chain.parts()[1]

    @property
    def start_(self) -> Array:
        return self._model.chain.parts()[3]

    @property
    def end_(self) -> Array:
        return self._model.chain.parts()[4]

    @property
    def mistake_curve_(self) -> list[int]:
        """The wrong tags met in each epoch."""
        return list(self._model.mistakes)

    @property
    def n_iter_(self) -> int:
        return len(self._model.mistakes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _table(X: Any) -> Table:
    first = X[0] if isinstance(X, list) and X else None
    if isinstance(first, list) and first:
        first = first[0]
    if isinstance(first, dict):
        raise TypeError(
            "X holds dicts. Turn them into rows with scikit-learn's DictVectorizer, with the "
            "sequences end to end, and pass their lengths."
        )
    return Table(X)
