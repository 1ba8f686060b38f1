"""Statistics on a sweep's scores."""
