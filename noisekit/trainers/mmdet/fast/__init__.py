"""Faster subclasses of MMDetection's modules. `model` chooses them, and each is tested against the stock one."""
