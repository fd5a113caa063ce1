"""Fusion over frames (Wibowo et al., section 3.4): one answer for many probes of a person."""

from collections.abc import Sequence

import numpy as np

from jaxpose.errors import DataError
from jaxpose.evaluation.measures.trials import FAILED, Side, Trials
from jaxpose.fusion import FrameRule, compute_frame_support


def fuse_tracks(trials: Trials, rule: FrameRule, columns: Sequence[str]) -> Trials:
    """A track is a person's probes in one split that agree in those columns.

    Frames with no face add nothing, and a track with none fails.
    """
    labels = {name: trials.labels[name] for name in ("split", *columns)}
    keys = np.column_stack([trials.people[trials.probes.people], *labels.values()])
    known = np.flatnonzero((keys != "").all(1))
    _, firsts, tracks = np.unique(keys[known], axis=0, return_index=True, return_inverse=True)
    firsts, parts = known[firsts], []
    for split in np.unique(labels["split"][known]):
        members = labels["split"][known] == split
        own = trials.select_probes(np.isin(np.arange(len(keys)), known[members]))
        templates = np.unique(own.template)
        if len(own.scores) != members.sum() * len(templates):
            raise DataError("fusing frames needs every probe to meet every template")
        scores = own.scores[np.lexsort((own.template, own.probe))].reshape(-1, len(templates))
        found = scores > FAILED
        support = np.where(found, np.asarray(compute_frame_support(scores, rule)), 0)
        numbers, indices = np.unique(tracks[members], return_inverse=True)
        totals, counts = np.zeros((2, len(numbers), len(templates)))
        np.add.at(totals, indices, support)
        np.add.at(counts, indices, found)
        grid = np.meshgrid(numbers, templates, indexing="ij")
        parts.append([part.ravel() for part in (*grid, np.where(counts > 0, totals, FAILED))])
    probe, template, scores = map(np.concatenate, zip(*parts, strict=True))
    probes = Side(np.array(["/".join(key) for key in keys[firsts]]), trials.probes.people[firsts])
    labels = {name: column[firsts] for name, column in labels.items()}
    return Trials(trials.people, probes, trials.templates, probe, template, scores, labels)
