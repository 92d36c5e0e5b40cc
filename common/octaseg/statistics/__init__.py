"""Statistics of a study, as pure functions of tables."""
