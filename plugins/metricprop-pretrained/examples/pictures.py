"""Labels and searches a folder of pictures. Saves pictures.png."""

from pathlib import Path
from tempfile import mkdtemp

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.datasets import load_sample_image

import metricprop as mp

# In place of your own folder: random crops of four subjects in scikit-learn's two photographs.
subjects = {
    "temple": ("china.jpg", 170, 170), "sky": ("china.jpg", 480, 70),
    "lake": ("china.jpg", 480, 250), "flower": ("flower.jpg", 310, 220),
}  # fmt: skip
folder, rng, truth = Path(mkdtemp()), np.random.default_rng(0), np.tile([*subjects], 12)
for number, (photo, *centre) in enumerate(map(subjects.get, truth)):
    (x, y), half = centre + rng.integers(-20, 20, 2), rng.integers(35, 50)
    crop = Image.fromarray(load_sample_image(photo)[y - half : y + half, x - half : x + half])
    crop.rotate(90 * rng.integers(4)).save(folder / f"{number:02}.png")

X = pd.DataFrame({"file": [*map(str, sorted(folder.glob("*.png")))]})
labels = [*truth[:8], *[None] * (len(X) - 8)]
model = mp.MetricPropagation(columns={"file": "image-transformer"}).fit(X, labels)
found = model.kneighbors(X[-1:], 8, return_distance=False)[0]

figure, axes = plt.subplots(2, 8, figsize=(11, 3.4), layout="constrained")
titles = [*model.transduction_[8:16], "the query", *(f"neighbour {n}" for n in range(1, 8))]
for ax, row, title in zip(axes.flat, [*range(8, 16), *found], titles, strict=True):
    ax.imshow(Image.open(X["file"][row]))
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("pictures.png")
