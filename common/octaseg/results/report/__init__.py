"""report.html: an offline page, with the images of each scan in separate files."""
