"""The default model: two Gaussian processes with learned length scales, and label spreading.

Read it in this order.

    kernels      the Gower distance, and the kernels on it
    regression   the posterior mean, with exact leave-one-out predictions
    ard          the length scales, by the marginal likelihood: for the table, and by region
    processes    both processes together, cross-fitted, and under a field of metrics
    spreading    label spreading
    classes      the classifier
    numbers      the regressor
    parts        the pilot, and the basis, graph and loss that turn its guess into metrics

These are parts like any plugin's, and only the registry names them.
"""
