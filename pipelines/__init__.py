"""Built-in sweeps, and running sweeps on Kubernetes."""
