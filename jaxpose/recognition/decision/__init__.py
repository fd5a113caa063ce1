"""Same person or not: `model` gives the log-likelihood ratio, and `rule` turns it into a name.

`trials` scores held-out people, `fitting` fits the model to a `sampling` of those trials, and
`thresholds` measures its error rates on all of them.
"""
