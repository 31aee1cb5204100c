"""Turns a user's table, labels and side information into plain arrays."""

from metricprop._encode._amounts import Amounts, plain_amounts
from metricprop._encode._cells import (
    MISSING,
    Distinct,
    Values,
    fold,
    is_error,
    is_missing,
    may_be_missing,
    text_of,
    tidy,
)
from metricprop._encode._columns import Column
from metricprop._encode._encoder import Encoder, fit_encoder
from metricprop._encode._kinds import typed
from metricprop._encode._labels import (
    as_labels,
    check_order,
    check_pairs,
    check_supervision,
    check_triplets,
    encode_labels,
    labeled_mask,
    ranks,
    read_groups,
    read_targets,
    slices,
    spelled_as,
    strata,
    weigh_labels,
    weigh_targets,
)
from metricprop._encode._misleading import Target, check_spellings
from metricprop._encode._table import Reduction, as_sparse, as_table, is_dask_frame
from metricprop._encode._text import Text
