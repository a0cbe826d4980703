"""Our descent against SciPy's L-BFGS-B, from the same start and in the same precision.

SciPy gets the curvature at the start as a change of coordinates. It is charged only for the
evaluations up to its first within 0.05 nats of its end, as if it knew when to stop.
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.common import UCI, geometric_mean, report, uci
from gpevidence import GP, NumericalError
from gpevidence.inference.descent import Descent
from gpevidence.model import Energy


class Float64(Energy):
    def __call__(self, point, rough=False):
        return super().__call__(point)


def scipy_descent(energy, start):
    first = energy(start)
    root = np.linalg.inv(np.linalg.cholesky(first.slopes()[1] + np.eye(len(start)))).T
    seen = []

    def value_and_gradient(z):
        point = first.point + root @ z
        inside = point.clip(energy.lower, energy.upper)
        try:
            found = energy(inside)
            gradient = found.slopes()[0] * (point == inside)
        except NumericalError:
            return 1e10, 0 * z
        seen.append(found.energy)
        return found.energy, root.T @ gradient

    end = minimize(value_and_gradient, 0 * start, jac=True, method="L-BFGS-B").fun
    return 1 + int(np.argmax(np.array(seen) < end + 0.05)), end


if __name__ == "__main__":
    lines, ratios = [], []
    for name in UCI:
        model = GP(*uci(name, 1000))
        layout = model._layout
        likelihood = model._plan("local", None).rungs[0].likelihood(layout.start)
        energy = Float64(likelihood, layout, layout.start)
        ours = Descent(energy.point(layout.start)).run(energy, tolerance=0.03)
        count, end = scipy_descent(energy, energy.point(layout.start))
        ratios.append(count / ours.evaluations)
        lines.append([name, str(ours.evaluations), str(count), f"{ours.energy:.2f}", f"{end:.2f}"])
    lines.append(["geometric mean of SciPy's / ours", "", f"{geometric_mean(ratios):.2f}", "", ""])
    report(["set", "evaluations", "SciPy's", "energy", "SciPy's"], lines)
