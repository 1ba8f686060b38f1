"""Where bytes are kept and come from: the store, users' folders and archives, downloads, and JSON documents."""
