"""A link predictor's answers and fitted attributes."""

from typing import Any

import numpy as np
import polars as pl

from coembed.core.arrays import Arrays, BoolArray, FloatArray
from coembed.core.certificate import Verification
from coembed.core.errors import InputError
from coembed.tasks.links.plain_graph import FittedPlainGraph
from coembed.tasks.links.variants import FittedLinks, GraphLinks, PairLinks, PlainGraphLinks
from coembed.tasks.pairs.attributes import PairAttributes
from coembed.tasks.pairs.fitted import FittedPairs
from coembed.tasks.predictor import read_only
from coembed.tasks.summary import Summary
from coembed.tasks.triples.fitted import FittedEvents
from coembed.training.parameters import check_arguments
from coembed.training.table import Kind

_COLUMNS = "source", "relation", "target", "rank", "score"


class LinksPredictor(PairAttributes[FittedLinks]):
    """A `LinkPredictor` but for fitting and saving."""

    _kind = Kind.LinkPredictor

    def _state_from(self, header: dict[str, Any], arrays: Arrays) -> FittedLinks:
        plain = FittedPlainGraph if "paths" in header else FittedPairs
        return (FittedEvents if "events" in header else plain).from_file(header, arrays)

    @property
    def _links(self) -> PairLinks | GraphLinks:
        if isinstance(state := self._fitted, FittedPlainGraph):
            return PlainGraphLinks(state, self.unknown)
        if isinstance(state, FittedPairs):
            return PairLinks(state, self.unknown)
        return GraphLinks(state, self.unknown)

    def _summary(self) -> Summary[Any]:
        kind: type[Summary[Any]] = self._links.summary
        return kind(self, self._fitted)

    def _ordered(self, table: pl.DataFrame) -> Any:
        return self._table(table.select(name for name in _COLUMNS if name in table.columns))

    def rank(
        self,
        queries: Any = None,
        k: int = 10,
        *,
        side: str = "target",
        exclude_seen: bool = True,
        allow: Any = None,
        block: Any = None,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> Any:
        """Return each source's best `k` targets, or each target's best `k` sources.

        Parameters
        ----------
        queries : id, list or table, optional
            Sources, or for `side="source"` targets: by default those of the features given, or
            else all. With relations, rows of (source, relation), or for `side="source"` of
            (relation, target): by default those of the training data.
        k : int, default=10
            The length of each list.
        side : {'target', 'source'}, default='target'
            What is ranked. With `"source"`, `queries` are targets and their sources are ranked.
        exclude_seen : bool, default=True
            Leave out the links of the training data.
        allow : list, table or path, optional
            The only candidates: a list of ids, or links (pairs, or with relations triples) that
            apply to each query alone.
        block : list, table or path, optional
            Candidates to leave out: a list of ids, or links (pairs, or with relations triples)
            that apply to each query alone.
        source_features : table, path or matrix, optional
            Features of new sources, in the form that `fit` had.
        target_features : table, path or matrix, optional
            Features of new targets, in the form that `fit` had.
        relation_features : table, path or matrix, optional
            Features of new relations, in the form that `fit` had.

        Returns
        -------
        DataFrame
            The columns `source`, `relation` if there are relations, `target`, `rank` (from 1) and
            `score`. It is the kind of data frame that `fit` was given, or else a Polars one.

        Warns
        -----
        DataWarning
            If an id has no embedding, and gets a fallback. With `unknown="error"` this is an
            `InputError` instead.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.rank("bob", k=1).select("source", "target", "rank").rows()
        [('bob', 'golf', 1)]
        >>> model.rank("golf", k=1, side="source")["source"].to_list()
        ['bob']
        """
        check_arguments(k=k, side=side, exclude_seen=exclude_seen)
        features = source_features, target_features, relation_features
        with self._threads():
            answers = self._links.answers(*features, side=side)
            return self._ordered(answers.top_k(queries, int(k), exclude_seen, allow, block))

    def predict(
        self,
        queries: Any = None,
        *,
        side: str = "target",
        exclude_seen: bool = False,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> Any:
        """List every link whose score is above its query's threshold.

        Parameters
        ----------
        queries : id, list or table, optional
            Sources, or for `side="source"` targets: by default those of the features given, or
            else all. With relations, rows of (source, relation), or for `side="source"` of
            (relation, target): by default those of the training data.
        side : {'target', 'source'}, default='target'
            What is ranked. With `"source"`, `queries` are targets and their sources are ranked.
        exclude_seen : bool, default=False
            Leave out the links of the training data.
        source_features : table, path or matrix, optional
            Features of new sources, in the form that `fit` had.
        target_features : table, path or matrix, optional
            Features of new targets, in the form that `fit` had.
        relation_features : table, path or matrix, optional
            Features of new relations, in the form that `fit` had.

        Returns
        -------
        DataFrame
            The columns `source`, `relation` if there are relations, `target`, `rank` (from 1) and
            `score`. It is the kind of data frame that `fit` was given, or else a Polars one.

        Warns
        -----
        DataWarning
            If an id has no embedding, and gets a fallback. With `unknown="error"` this is an
            `InputError` instead.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> sorted(model.predict("ann")["target"])
        ['chess', 'golf']
        """
        check_arguments(side=side, exclude_seen=exclude_seen)
        features = source_features, target_features, relation_features
        with self._threads():
            answers = self._links.answers(*features, side=side)
            return self._ordered(answers.above_zero(queries, exclude_seen))

    def score_pairs(
        self,
        links: Any,
        *,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> FloatArray:
        """Return the score of each given pair or triple, less its threshold.

        Parameters
        ----------
        links : table or path
            Rows of (source, target), or with relations of (source, relation, target).
        source_features : table, path or matrix, optional
            Features of new sources, in the form that `fit` had.
        target_features : table, path or matrix, optional
            Features of new targets, in the form that `fit` had.
        relation_features : table, path or matrix, optional
            Features of new relations, in the form that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows,)
            The scores, in row order. One above 0 predicts a link.

        Warns
        -----
        DataWarning
            If an id has no embedding, and gets a fallback. With `unknown="error"` this is an
            `InputError` instead.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> (model.score_pairs([("cy", "polo"), ("bob", "golf")]) > 0).tolist()
        [True, False]
        """
        with self._threads():
            table = self._scored(links, source_features, target_features, relation_features)
        return table["score"].to_numpy(writable=True)

    def _scored(
        self,
        links: Any,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> pl.DataFrame:
        answers = self._links.answers(source_features, target_features, relation_features)
        return answers.score_pairs(links)

    def query(
        self,
        links: Any,
        *,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> BoolArray:
        """Say of each given pair or triple whether it is a link.

        Parameters
        ----------
        links : table or path
            Rows of (source, target), or with relations of (source, relation, target).
        source_features : table, path or matrix, optional
            Features of new sources, in the form that `fit` had.
        target_features : table, path or matrix, optional
            Features of new targets, in the form that `fit` had.
        relation_features : table, path or matrix, optional
            Features of new relations, in the form that `fit` had.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            True where the score is above the threshold, in row order.

        Warns
        -----
        DataWarning
            If an id has no embedding, and gets a fallback. With `unknown="error"` this is an
            `InputError` instead.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.query([("ann", "golf"), ("ann", "polo")]).tolist()
        [True, False]
        """
        features = {"source_features": source_features, "target_features": target_features}
        return self.score_pairs(links, **features, relation_features=relation_features) > 0

    def explain(
        self, source: Any, relation: Any, target: Any = None, *, reasons: int | None = 5
    ) -> Any:
        """Split the score of one link into parts that add up to it, each path with an instance.

        Parameters
        ----------
        source : id
            The link's source.
        relation : id
            Its relation. For a model without relations, give only the source and the target.
        target : id, optional
            Its target.
        reasons : int or None, default=5
            How many types of path to name: those that weigh most, for or against. If two or more
            are left, one row has their sum. None gives every type its row.

        Returns
        -------
        DataFrame
            The columns `kind`, `name`, `contribution`, `n_paths` and `instance`, the largest
            contribution first. A row of the kind `"path"` is one type of path, with how many such
            paths join the two, and one of them. The manual's page "Knowledge graphs" lists the rows
            of the kind `"other"`.

        Raises
        ------
        InputError
            If an id is unknown.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> facts = [(f"a{k}", "parent of", f"b{k}") for k in range(9)]
        >>> facts += [(f"b{k}", "child of", f"a{k}") for k in range(8)]
        >>> model = LinkPredictor(penalty="pairwise", lam=1, paths=2).fit(facts)
        >>> model.explain("b8", "child of", "a8").filter(kind="path")["instance"].to_list()
        ['b8 <-parent of- a8']
        """
        ids = [each for each in (source, relation, target) if each is not None]
        roles = self._summary().id_columns
        if any(map(np.ndim, ids)) or len(ids) != len(roles):
            raise InputError(f"explain takes one link of this model. Give its {', '.join(roles)}.")
        with self._threads():
            return self._table(self._links.explain(ids, reasons))

    def similar_targets(self, targets: Any = None, k: int = 10) -> Any:
        """Return each target's nearest `k` targets in the embedding.

        Parameters
        ----------
        targets : id, list or table, optional
            The targets to find neighbours of. By default all.
        k : int, default=10
            The length of each list.

        Returns
        -------
        DataFrame
            The columns `target`, `similar_target`, `rank` (from 1) and `score`. The score is a
            cosine, or for the distance geometry minus the squared distance.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.similar_targets("chess", k=1)["similar_target"].to_list()
        ['golf']
        """
        check_arguments(k=k)
        with self._threads():
            return self._table(self._links.answers().similar(targets, int(k), self.geometry_))

    def evaluate(
        self,
        test: Any,
        y: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        known: Any = None,
        source_features: Any = None,
        target_features: Any = None,
        relation_features: Any = None,
    ) -> dict[str, Any]:
        """Measure how held-out links are ranked, and how right the answers yes and no are.

        With relations the ranking is measured on both sides and with ties averaged. Other true
        links are filtered out: those of `test`, of the training data unless `exclude_seen` is
        false, and of `known`.

        Parameters
        ----------
        test : table, path or matrix
            Held-out links, in the form of the training data.
        y : array-like of shape (n_rows,), optional
            Each row's yes or no, in place of a `label` column.
        k : int, default=10
            The cut-off of the ranking metrics.
        exclude_seen : bool, default=True
            Leave out the links of the training data.
        known : table or path, optional
            More true triples to filter out. Only for a model with relations.
        source_features : table, path or matrix, optional
            Features of new sources, in the form that `fit` had.
        target_features : table, path or matrix, optional
            Features of new targets, in the form that `fit` had.
        relation_features : table, path or matrix, optional
            Features of new relations, in the form that `fit` had.

        Returns
        -------
        dict
            Without relations: `precision`, `recall`, `ndcg`, `map` and `coverage` at `k`, and
            `auc`; and the counts `n_sources`, `n_pairs`, `n_unknown_source_pairs`,
            `n_unknown_target_pairs` and `n_seen_pairs`.

            With relations: `mrr`, `auc`, `hits@1`, `hits@3`, `hits@10` and hits at `k`; the counts
            `n_queries`, `n_rows`, `n_unknown_rows` and `n_seen_rows`; and `filter`, which lists
            what was filtered out.

            In both cases: `link_precision`, `link_recall` and `link_f1` of the answers yes and no,
            with `link_accuracy` and `link_auc` if `test` has rows marked no; under `baseline`, a
            dict of the same metrics for popularity; and `k`.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.evaluate([("bob", "golf")], k=1)["recall"]
        1.0
        """
        check_arguments(k=k, exclude_seen=exclude_seen)
        with self._threads():
            features = source_features, target_features, relation_features
            return self._links.evaluate(features, test, y, int(k), exclude_seen, known)

    def score(self, test: Any, y: Any = None) -> float:
        """Return the estimator's `metric` on held-out links.

        Parameters
        ----------
        test : table, path or matrix
            Held-out links, in the form of the training data.
        y : array-like of shape (n_rows,), optional
            Each row's yes or no, in place of a `label` column.

        Returns
        -------
        float
            The metric. Higher is better.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.score([("bob", "golf")])
        1.0
        """
        with self._threads():
            return self._links.score(test, y, self.metric)

    def verify(self, data: Any, y: Any = None) -> Verification:
        """Recompute the certificate from the training links.

        Parameters
        ----------
        data : table, path or matrix
            All the links that the model was fitted and updated with.
        y : array-like of shape (n_rows,), optional
            Each row's yes or no, in place of a `label` column.

        Returns
        -------
        Verification
            True if the certificate holds. It has both certificates, and the reason in words.

        Examples
        --------
        >>> from coembed import LinkPredictor
        >>> links = [("ann", "chess"), ("ann", "golf"), ("bob", "chess"), ("cy", "polo")]
        >>> model = LinkPredictor(lam=0.1).fit(links)
        >>> model.verify(links).holds
        True
        """
        with self._threads():
            return self._links.verify(data, y)

    @property
    def penalty_(self) -> str | None:
        """The score model of a fit with relations; "translation" for the distance geometry."""
        return self._links.penalty if hasattr(self, "_state") else None

    @property
    def paths_(self) -> int:
        """The longest path of relations that the final fit uses."""
        return self._links.longest_path

    @property
    def loss_(self) -> str:
        """The loss of the final fit."""
        return self._fitted.record.settings.loss

    @property
    def ranks_(self) -> tuple[int, ...]:
        """With relations, the rank of each block or unfolding; otherwise `rank_` alone."""
        return self._links.ranks

    @property
    def geometry_(self) -> str:
        """The `geometry` of the fit."""
        return self._fitted.record.settings.geometry

    @property
    def source_ids_(self) -> Any:
        """An array of the source of each row of `source_embeddings_`."""
        return self._summary().id_columns["source"].ids.to_numpy()

    @property
    def target_ids_(self) -> Any:
        """An array of the target of each row of `target_embeddings_`."""
        return self._summary().id_columns["target"].ids.to_numpy()

    @property
    def source_embeddings_(self) -> FloatArray:
        """(sources, rank), read-only, without biases or thresholds; in a graph, the targets'."""
        with self._threads():
            return read_only(self._links.points(0))

    @property
    def target_embeddings_(self) -> FloatArray:
        """(targets, rank), read-only."""
        with self._threads():
            return read_only(self._links.points(1))
