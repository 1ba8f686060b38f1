"""Two annotation passes over the same images. The first is the reference, and errors are the second's against it."""

MIN_IOU = 0.25  # for two boxes of one class to be a pair, by default
