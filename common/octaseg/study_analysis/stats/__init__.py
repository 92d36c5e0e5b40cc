"""`octaseg stats`: the comparison of groups, with the tables, figures and text of a paper."""
