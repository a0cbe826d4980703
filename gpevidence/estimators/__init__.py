"""scikit-learn estimators. They only translate: the numerics are the models'."""

from gpevidence.estimators.experts import ExpertsRegressor
from gpevidence.estimators.gp import GPRegressor
from gpevidence.estimators.sparse import RVMRegressor, SparseBayesRegressor

__all__ = ["ExpertsRegressor", "GPRegressor", "RVMRegressor", "SparseBayesRegressor"]
