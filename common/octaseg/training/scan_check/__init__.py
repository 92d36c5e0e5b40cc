"""Training of the scan check's network: `python -m octaseg.training.scan_check --help`."""
