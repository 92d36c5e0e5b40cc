"""`octaseg change`: the change of each eye between its visits."""
