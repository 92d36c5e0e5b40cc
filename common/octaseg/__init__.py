"""Retinal vessel segmentation and measurement in en-face OCTA."""

__version__ = "0.2.0"
