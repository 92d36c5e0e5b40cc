"""Sparse annotation: selection and export of patches, and conversion of the annotated patches to labels."""

from .patch_directory import collect_patches, export_patches

__all__ = ["collect_patches", "export_patches"]
