"""Unsupervised learning: repaint a photo in the 16 colours that suit it best. Needs Matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

import fastml

photo = load_sample_image("china.jpg")
pixels = photo.reshape(-1, 3)
model = fastml.KMeans(16, random_state=0).fit(pixels)
repainted = model.cluster_centers_[model.labels_].round().astype(np.uint8).reshape(photo.shape)
plt.imsave("sixteen_colours.png", np.hstack([photo, repainted]))

distance = np.sqrt(model.inertia_ / len(pixels))
print(f"{len(pixels):,} pixels, {model.n_iter_} iterations; a pixel moves by about {distance:.0f}.")
print("The picture is sixteen_colours.png.")
