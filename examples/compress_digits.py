"""Raw features: squeeze a digit's 64 pixels into 4 numbers, and rebuild it. Needs Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

import fastml

X, X_test = train_test_split(load_digits().data, random_state=0)
versions = {"original": X_test}
for model in (PCA(4), fastml.Autoencoder(4, random_state=0)):
    name = type(model).__name__
    versions[name] = model.fit(X).inverse_transform(model.transform(X_test))
    print(f"{name}: mean squared error {np.mean((versions[name] - X_test) ** 2):.2f} on new digits")

figure, axes = plt.subplots(len(versions), figsize=(7, 3), layout="constrained")
for ax, (name, rows) in zip(axes, versions.items(), strict=True):
    ax.imshow(np.hstack(rows[:12].reshape(-1, 8, 8)), cmap="gray_r", vmin=0, vmax=16)
    ax.set(title=name, xticks=[], yticks=[])
figure.savefig("rebuilt_digits.png")
print("The picture is rebuilt_digits.png.")
