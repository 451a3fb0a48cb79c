"""The perceptron learning algorithm and the pocket algorithm, over arrays.

`inputs` hands rows to the compiled code, `walking` runs PLA, `candidates` gathers the weights that
it passes, `screening` counts the mistakes of many at once, `pocket` keeps the best of them, and
`paths` records the way there.
"""
