"""The PyTorch peer in float64, which shows the error of the others."""

from functools import partial

import torch

from benchmarks.peers import pytorch

prepare_gmm_statistics = partial(pytorch.prepare_gmm_statistics, dtype=torch.float64)
prepare_gmm_scores = partial(pytorch.prepare_gmm_scores, dtype=torch.float64)
