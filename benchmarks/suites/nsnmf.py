import numpy as np

import fastnmf

from . import inputs


class Iterations:
    """Twenty iterations of each solver."""

    params = (
        inputs.sources("brain", "cbcl", "golub"),
        ["mu", "accelerated", "per-factor"],
        ["float64", "float32"],
    )
    param_names = ("data", "solver", "dtype")

    def setup(self, data, solver, dtype):
        self.X, self.rank, self.theta = inputs.load(data, dtype)

    def time_fit(self, data, solver, dtype):
        fastnmf.nsnmf(self.X, self.rank, self.theta, solver=solver, **inputs.TWENTY_ITERATIONS)


class DefaultCall:
    params = (inputs.sources("brain", "cbcl", "breast21_sbs96"),)
    param_names = ("data",)

    def setup(self, data):
        self.X, self.rank, self.theta = inputs.load(data)

    def fit(self):
        return fastnmf.nsnmf(self.X, self.rank, self.theta, random_state=0)

    def time_fit(self, data):
        self.fit()

    def track_loss(self, data):
        return self.fit().objective


class Large:
    def setup(self):
        self.X = np.random.default_rng(0).random((10000, 2000))

    def fit(self):
        fastnmf.nsnmf(self.X, 20, solver="mu", init="random", max_iter=10, tol=0, random_state=0)

    def time_fit(self):
        self.fit()

    def peakmem_fit(self):
        self.fit()
