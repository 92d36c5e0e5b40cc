"""`octaseg review`: a local web application in which graders accept, reject and correct the scans of a study."""
