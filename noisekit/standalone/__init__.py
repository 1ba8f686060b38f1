"""The work of the commands that take files and need no sweep: forecast, audit and refine."""
