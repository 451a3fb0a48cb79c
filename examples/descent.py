"""Three lessons of gradient descent: a narrow valley, local minima and model bias.

Usage: python examples/descent.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit

import fastml


def valley(ax):
    """On Hung-yi Lee's ten points, a rate that is safe for w barely moves b. Adam scales each."""
    X = np.array([[338.0, 333, 328, 207, 226, 25, 179, 60, 208, 606]]).T
    y = np.array([640.0, 633, 619, 393, 428, 27, 193, 66, 226, 1591])
    paths = {}
    for name, solver, rate in [("Adam", "adam", 0.3), ("plain descent", "sgd", 4e-6)]:
        model = fastml.LinearRegressor(
            solver=solver,
            learning_rate_init=rate,
            batch_size=len(X),
            max_iter=20_000,
            preprocess=None,
            record_path=True,
        ).fit(X, y, coef_init=-4, intercept_init=-120)
        paths[name] = model.path_.thetas  # without preprocessing, θ is (w, b)
        print(f"{name}: w = {model.coef_[0]:.3f}, b = {model.intercept_:.1f}")
    surface = fastml.error_surface(X, y, np.linspace(-5, 5, 1001), np.linspace(-200, -100, 401))
    surface.plot(ax, paths=paths)
    ax.set_title("Plain descent crawls; Adam arrives")


def local_minima(ax):
    """One sigmoid can follow the rise or the fall of a bump. The start decides which."""
    X = np.linspace(-2, 2, 200)[:, None]
    y = expit(6 * (X + 1.3)) * expit(-6 * (X - 1.0))
    network, paths = fastml.Network([1, 1, 1], "sigmoid", dtype="float64"), {}
    for name, start in [("first start", (-1.5, 8.0)), ("second start", (2.0, 8.0))]:
        network.theta = [*start, 1, 0]  # y = sigmoid(b + w·x); only w and b will move
        path = [start]
        for _ in range(20_000):
            loss, gradient = network.loss_and_gradient(X, y)
            if np.abs(gradient[:2]).max() < 1e-6:
                break
            network.theta[:2] -= 10 * gradient[:2]
            path.append(tuple(network.theta[:2]))
        paths[name] = path
        print(f"{name}: w = {path[-1][0]:.2f}, b = {path[-1][1]:.2f}, loss {loss:.3f}")
    axes = np.linspace(-12, 12, 161), np.linspace(-2, 14, 161)
    surface = fastml.loss_landscape(network, X, y, parameters=[0, 1], axes=axes)
    surface.plot(ax, paths=paths)
    ax.set(title="Two starts, two local minima", xlabel="w", ylabel="b")


def model_bias(ax):
    """No line rises and then falls, however well it is trained. Three sigmoids do."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (150, 1))
    y = np.interp(X[:, 0], [0, 1, 4, 8, 10], [1, 1, 5, 2, 2]) + rng.normal(0, 0.15, 150)
    line = fastml.LinearRegressor(preprocess=None).fit(X, y)
    network = fastml.MLPRegressor(
        3, "sigmoid", solver="lbfgs", alpha=1e-4, preprocess=None, max_iter=2000, random_state=0
    ).fit(X, y)
    drawn = network.plot_units(X, y, ax)
    ends = np.array([[X.min()], [X.max()]])
    ax.plot(ends, line.predict(ends), "k--", label="best line")
    drawn.total.set_label("network: the sum")
    ax.margins(y=0.2)  # room for the legend
    ax.legend(fontsize="small", ncols=3, loc="upper center")
    ax.set_title("Model bias: a line fails, sigmoids fit")
    print(f"R² of the line: {line.score(X, y):.2f}; of three sigmoids: {network.score(X, y):.2f}")


if __name__ == "__main__":
    figure, panels = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
    for lesson, ax in zip((valley, local_minima, model_bias), panels, strict=True):
        lesson(ax)
    picture = sys.argv[1] if len(sys.argv) > 1 else "descent.png"
    figure.savefig(picture, dpi=100)
    print(f"Drew {picture}.")
