"""What a classifier's fit says of its own labels: how novel they are, and what to label next.

A function that takes `new` answers for those rows or, if it is None, for the fitted ones.
"""

from metricprop._estimator.review._likeness import nearest_of_class, novelty
from metricprop._estimator.review._suggestions import suggestions

__all__ = ["nearest_of_class", "novelty", "suggestions"]
