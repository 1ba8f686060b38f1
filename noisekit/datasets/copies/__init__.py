"""Images that must not be on both sides of a split: copies of one picture, and a user's own groups.

`finder` is the way in. It knows them by content, by `names`, and by look: `signatures` of the images suggest
`candidates`, each of which gets an `alignment` and a `comparison`. `search` drives that, and `kept` stores the work.
"""
