"""A search by example, before and after marking its results. Saves retrieval.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import metricprop as mp

pictures, digits = load_digits(return_X_y=True)
query, collection = pictures[2:3], pictures[100:]
wanted = digits[100:] == digits[2]

model = mp.recipe("euclidean", preprocess="auto").fit(collection)  # no labels
first = model.kneighbors(query, 12, return_distance=False)[0]
marks = {row: wanted[row] for row in first}  # True for "like this", False for "not this"
second = model.kneighbors(query, 12, feedback=marks, return_distance=False)[0]

figure = plt.figure(figsize=(10, 2.4), layout="constrained")
searches = {"First search": first, "After marking those results": second}
for strip, (title, rows) in zip(figure.subfigures(2), searches.items(), strict=True):
    strip.suptitle(f"{title}: {wanted[rows].sum()} of 12 are like the query (grey)")
    shown = [(query, "Greys"), *((collection[r], "Blues" if wanted[r] else "Reds") for r in rows)]
    for ax, (picture, colours) in zip(strip.subplots(1, 13), shown, strict=True):
        ax.imshow(picture.reshape(8, 8), cmap=colours)
        ax.set_axis_off()
figure.savefig("retrieval.png")
