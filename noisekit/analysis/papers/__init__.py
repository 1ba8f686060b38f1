"""The published figures, and ours beside them."""
