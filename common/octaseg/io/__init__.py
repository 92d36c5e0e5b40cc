"""Readers and writers for scans, labels and manifests."""
