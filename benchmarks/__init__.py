"""noisekit beside its peers, on generated data. `make bench` runs them all; ARGS names some."""
