"""Three lessons of gradient descent: a narrow valley, local minima and model bias.

Usage: python examples/descent.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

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
    """Two sigmoids make one bump, and the data have two. The start decides which is fitted."""
    X = np.linspace(-20, 20, 200)[:, None]
    y = np.exp(-(((X + 9) / 5) ** 2)) + np.exp(-(((X - 11) / 3) ** 2))
    network, paths = fastml.Network([1, 2, 1], "sigmoid", dtype="float64"), {}
    for name, start in [("first start", (-6.0, 1.0)), ("second start", (4.0, 18.0))]:
        network.theta = [-1, -1, *start, -1, 1, 0]  # y = sigmoid(b₂ - x) - sigmoid(b₁ - x)
        paths[name], edges = [start], network.biases[0]  # a view; only these two will move
        for _ in range(300):
            loss, gradient = network.loss_and_gradient(X, y)
            edges -= 20 * gradient[2:4]
            paths[name].append(tuple(edges))
        print(f"{name}: a bump from {edges[0]:.1f} to {edges[1]:.1f}, loss {loss:.3f}")
    axes = np.linspace(-19, 15, 137), np.linspace(-13, 20, 133)
    names = "biases[0][0]", "biases[0][1]"
    fastml.loss_landscape(network, X, y, parameters=names, axes=axes).plot(ax, paths=paths)
    ax.set(title="Two starts, two local minima", xlabel="b₁: the rise", ylabel="b₂: the fall")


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
    ax.margins(y=0.25)  # room for the legend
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
