from functools import partial

import numpy as np

import fastnmf

from . import inputs

MODELS = {
    "nsnmf": fastnmf.nsnmf,
    "frobenius": partial(fastnmf.nmf, loss="frobenius"),
    "lnmf": fastnmf.lnmf,
    "snmf": fastnmf.snmf,
    "nnsc": fastnmf.nnsc,
    "nmfsc": partial(fastnmf.nmfsc, sparseness_w=0.6),
}


class Iterations:
    """Twenty iterations of each model, on dense and on sparse data."""

    params = (inputs.sources("cbcl", "reuters"), list(MODELS))
    param_names = ("data", "model")

    def setup(self, data, model):
        X, rank, _ = inputs.load(data)
        self.fit = partial(MODELS[model], X, rank, max_iter=20, tol=0, random_state=0)

    def time_fit(self, data, model):
        self.fit()

    def track_loss(self, data, model):
        return self.fit().objective


class Sparse:
    def setup(self):
        self.X, self.rank, _ = inputs.load("pbmc3k")

    def time_fit(self):
        fastnmf.nsnmf(self.X, self.rank, random_state=0)

    def peakmem_fit(self):
        self.time_fit()


class Masked:
    def setup(self):
        X, rank, _ = inputs.load("brain")
        mask = np.random.default_rng(0).random(X.shape) > 0.2
        self.fit = partial(fastnmf.nsnmf, X, rank, mask=mask, max_iter=20, tol=0, random_state=0)

    def time_fit(self):
        self.fit()
