"""What a sweep will take. `rehearsal` times a little of each part of a run, and `totals` adds up what is left to do."""
