"""Two annotation passes over the same images. The first is the reference, and errors are the second's against it."""
