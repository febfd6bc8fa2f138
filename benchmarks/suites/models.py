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
        self.fit = partial(MODELS[model], X, rank, **inputs.TWENTY_ITERATIONS)

    def time_fit(self, data, model):
        self.fit()

    def track_loss(self, data, model):
        return self.fit().objective


class FixedCost:
    """What every call pays: on a matrix this small, the arithmetic takes no time."""

    params = (list(MODELS),)
    param_names = ("model",)

    def setup(self, model):
        self.X = inputs.counts((12, 8), 2) + 1
        self.call = partial(MODELS[model], self.X, 2, init="random", max_iter=1, tol=0)
        self.fit = self.call(random_state=0)

    def time_one_iteration(self, model):
        self.call(random_state=0)

    def time_transform(self, model):
        self.fit.transform(self.X)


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
        self.fit = partial(fastnmf.nsnmf, X, rank, mask=mask, **inputs.TWENTY_ITERATIONS)

    def time_fit(self):
        self.fit()
