"""Accepting a delivery of labels: the sheet of limits, how one is drawn up, and an audit's verdict against it."""
