"""From users' files to a dataset in the store: checks, splits, shards of images, and the papers' sets."""
