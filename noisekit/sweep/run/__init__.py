"""Doing a plan's runs: one attempt at a run, and the pool that runs them on this machine."""
