"""Training one recogniser or stream on a split, and scoring the split's trials with it."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxpose.errors import DataError
from jaxpose.evaluation.data.corpus import Corpus, Observer
from jaxpose.evaluation.measures.trials import AS_STRANGER, FAILED
from jaxpose.evaluation.open_set import OpenSetEvaluation
from jaxpose.evaluation.splits import Split
from jaxpose.poses import POSES
from jaxpose.recognition.config import RecognizerConfig
from jaxpose.recognition.data.rows import BATCH, Embeddings, Observations
from jaxpose.recognition.ensemble import Ensemble, train_ensemble
from jaxpose.recognition.matcher import Matcher
from jaxpose.recognition.training.pipeline import encode_training_identities, train_matcher
from jaxpose.recognition.training.trainer import Trainer

_SPARSE = 0.05
"""Below this fraction of all pairs, each block of templates is scored only on its probes."""


class Scored(NamedTuple):
    scores: Float[np.ndarray, " trials"]
    outcomes: dict[str, Float[np.ndarray, " probes"]]
    ensemble: Ensemble | None


@dataclass(frozen=True)
class ObservedSplit:
    """The features of a split's usable samples, computed once for all jobs that use them."""

    corpus: Corpus
    split: Split
    training: Observations | None
    enrolment: Observations
    probes: Observations

    @staticmethod
    def prepare(
        corpus: Corpus,
        split: Split,
        observe: Observer,
        config: RecognizerConfig,
        labelled: bool,
        seed: int | None,
    ) -> ObservedSplit:
        """`seed` is for augmentation, and is `None` if nothing is trained."""
        usable, features, training = corpus.usable, config.features, None
        enrolment, probes = (
            observe(features, chosen[usable[chosen]], labelled)
            for chosen in (split.enrolment, split.probes)
        )
        if seed is not None:
            training = observe(features, split.training, True, config.augmentation, seed)
        return ObservedSplit(corpus, split, training, enrolment, probes)

    def train(
        self,
        config: RecognizerConfig,
        calibrate: bool,
        seed: int,
        check_cancelled: Callable[..., object],
    ) -> Matcher | Ensemble:
        """`check_cancelled` is called periodically, and may raise to stop the training."""
        assert self.training is not None
        samples = [self.corpus.samples[i] for i in self.split.training]
        if calibrate:
            return train_matcher(self.training, samples, config, seed, check_cancelled)
        owners = encode_training_identities(samples)[self.training.photos]
        streams = tuple(config.streams.values())
        return train_ensemble(
            jax.random.key(seed), streams, self.training, owners, Trainer(check_cancelled)
        )

    def score(self, trained: Matcher | Ensemble) -> Scored:
        """Calibrated ratios from a matcher, and raw scores from an ensemble."""
        split, usable = self.split, self.corpus.usable
        enrolled, found = usable[split.enrolment], usable[split.probes]
        owners, (probe, template) = split.templates[enrolled], split.claims
        scores, outcomes = np.full(len(probe), FAILED, np.float32), {}
        possible = found[probe] & np.isin(template, owners)
        ensemble = trained.ensemble if isinstance(trained, Matcher) else trained
        # A probe searches a gallery only if it is compared with every template.
        searches = not split.pairs and len(probe) == len(split.probes) * (split.templates.max() + 1)
        references, all_probes = ensemble.embed(self.enrolment), ensemble.embed(self.probes)
        for trials in self._split_blocks(possible):
            rows, row = np.unique(probe[trials], return_inverse=True)
            columns, column = np.unique(template[trials], return_inverse=True)
            chosen = np.isin(owners, columns)
            faces, numbers = references.select(chosen), np.searchsorted(columns, owners[chosen])
            probes = all_probes.select(np.isin(np.flatnonzero(found), rows))
            if isinstance(trained, Matcher):
                gallery = trained.build_gallery(faces, numbers.tolist())
                matrix = _validate_scores(trained.compute_ratios(probes, gallery), probes)
                if searches:
                    outcomes = self._collect_outcomes(OpenSetEvaluation(trained, matrix), columns)
            else:
                matrix = _validate_scores(
                    ensemble.score(ensemble.enroll(faces, numbers), probes), probes
                )
            scores[trials] = matrix[row, column]
        return Scored(scores, outcomes, ensemble)

    def _split_blocks(
        self, possible: Bool[np.ndarray, " trials"]
    ) -> Iterator[Int[np.ndarray, " some"]]:
        trials, template = np.flatnonzero(possible), self.split.claims[1]
        sparse = len(template) < _SPARSE * len(self.split.probes) * (template.max() + 1)
        blocks = template[trials] // BATCH if sparse else np.zeros(len(trials), int)
        return (trials[blocks == block] for block in np.unique(blocks))

    def _collect_outcomes(
        self, open_set: OpenSetEvaluation, enrolled: Int[np.ndarray, " enrolled"]
    ) -> dict[str, Float[np.ndarray, " probes"]]:
        """A probe with no face gets no name."""
        split, identities = self.split, self.corpus.columns["identity"]
        people, found = identities[split.first_samples], self.corpus.usable[split.probes]
        outcomes = {}
        for name, values in open_set.list_outcomes(
            identities[split.probes[found]], people[enrolled]
        ):
            outcomes[name] = np.full(len(found), FAILED if name == AS_STRANGER else 0.0)
            outcomes[name][found] = values
        outcomes["named_rightly"][~np.isin(identities[split.probes], people)] = np.nan
        return outcomes


def _validate_scores(
    scores: Float[np.ndarray, "faces people"], probes: Embeddings
) -> Float[np.ndarray, "faces people"]:
    if not np.isfinite(scores).all():
        pose = POSES[probes.poses[~np.isfinite(scores).all(1)][0]]
        others = [other for other in POSES if other != pose]
        raise DataError(
            f"a {pose} probe has no score: every split's training needs faces in that pose; "
            f"to leave it out, pass --set 'data.where={{pose={json.dumps(others)}}}'"
        )
    return scores
