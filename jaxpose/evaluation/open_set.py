"""Open-set identification at a recogniser's own threshold, for several gallery sizes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxpose.evaluation.measures.trials import AS_STRANGER, FAILED
from jaxpose.recognition.matcher import Matcher

_SIZES = {f"strangers_named_of_{size}": size for size in (30, 5, 3, 1)}
_GALLERIES = 40
"""The maximum number of galleries of each size."""


@dataclass(frozen=True)
class OpenSetEvaluation:
    matcher: Matcher
    ratios: Float[np.ndarray, "faces people"]
    """A ratio does not depend on who else is enrolled."""

    def list_outcomes(
        self, owners: Shaped[np.ndarray, " faces"], people: Shaped[np.ndarray, " people"]
    ) -> Iterator[tuple[str, Float[np.ndarray, " faces"]]]:
        """Each outcome's value per probe, or NaN if the probe was a stranger to no gallery."""
        genuine, everyone = owners[:, None] == people, np.arange(len(people))
        named, best = self._search(everyone)
        yield "named_rightly", (named & genuine).any(1).astype(float)

        # Leave each person out of the gallery in turn, or several at a time if they are many.
        strangers = named.any(1).astype(float)
        for group in range(min(len(people), _GALLERIES)):
            absent = everyone % _GALLERIES == group
            theirs = genuine[:, absent].any(1)
            if absent.all():
                strangers[theirs], best[theirs] = 0, FAILED
            else:
                without, highest = self._search(everyone[~absent])
                strangers[theirs], best[theirs] = without[theirs].any(1), highest[theirs]
        yield "strangers_named", strangers
        yield AS_STRANGER, best

        random = np.random.default_rng(0)
        for name, size in _SIZES.items():
            if size < len(people):
                # Windows of a cyclic permutation, so that everyone is enrolled about equally often.
                ring, tries, names = random.permutation(everyone), *np.zeros((2, len(owners)))
                for start in np.linspace(
                    0, len(ring), min(len(ring), _GALLERIES), False, dtype=int
                ):
                    members = np.roll(ring, -start)[:size]
                    outside = ~genuine[:, members].any(1)
                    tries += outside
                    names += outside & self._search(members)[0].any(1)
                yield name, names / np.where(tries, tries, np.nan)

    def _search(
        self, members: Int[np.ndarray, " members"]
    ) -> tuple[Bool[np.ndarray, "faces members"], Float[np.ndarray, " faces"]]:
        """With only `members` enrolled: each probe's assigned name and best score."""
        ratios, decider = self.ratios[:, members], self.matcher.make_decider([""] * len(members))
        return decider.assign_names(ratios), ratios.max(1).astype(float)
