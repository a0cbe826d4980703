"""Fit a bundled data set."""

import argparse

import numpy as np

from gpevidence.gp import GP


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(options: argparse.Namespace) -> None:
    """Fit four fifths of scikit-learn's diabetes data, and score the other fifth."""
    from sklearn.datasets import load_diabetes

    data = load_diabetes(scaled=False)
    X, y = data.data, data.target
    held_out = np.random.default_rng(0).permutation(len(y)) < len(y) // 5
    fit = GP(X[~held_out], y[~held_out]).fit()
    prediction, truth = fit.predict(X[held_out]), y[held_out]
    lower, upper = prediction.interval(0.95)
    error = np.sqrt(np.mean((prediction.mean - truth) ** 2))
    baseline = np.sqrt(np.mean((y[~held_out].mean() - truth) ** 2))

    print("Diabetes progression after one year (Efron, Hastie, Johnstone and Tibshirani, 2004)")
    print("Columns:", ", ".join(f"{i} {name}" for i, name in enumerate(data.feature_names)))
    print(f"\n{fit}\n\nOn {len(truth)} held-out rows:")
    print(f"  RMSE                       {error:.1f} (the training mean gives {baseline:.1f})")
    print(f"  R2                         {1 - error**2 / truth.var():.3f}")
    print(f"  mean log density           {prediction.log_density(truth).mean():.3f}")
    print(f"  inside the 95% interval    {np.mean((lower <= truth) & (truth <= upper)):.0%}")
