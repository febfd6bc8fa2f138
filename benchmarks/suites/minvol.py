import numpy as np

import fastnmf

from . import inputs


class DefaultCall:
    params = (inputs.sources("samson", "jasper"), ["snpa", "minvol", "sqrt_minvol"])
    param_names = ("data", "model")

    def setup(self, data, model):
        self.X, self.rank, _ = inputs.load(data)

    def time_fit(self, data, model):
        getattr(fastnmf, model)(self.X, self.rank)

    def track_loss(self, data, model):
        return 1 - getattr(fastnmf, model)(self.X, self.rank).explained_variance


class Large:
    def setup(self):
        self.X = inputs.mixtures(200, 100000, 10)

    def fit(self):
        fastnmf.sqrt_minvol(self.X, 10, init="snpa", max_iter=10, tol=0)

    def time_fit(self):
        self.fit()

    def peakmem_fit(self):
        self.fit()


class Projection:
    def setup(self):
        self.Y = np.random.default_rng(0).normal(0.2, 0.5, (10, 100000))

    def time_project(self):
        fastnmf.project_simplex(self.Y)
