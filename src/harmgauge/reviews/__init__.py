"""Let a person label answers, blind to the grader: on a local page, or in a spreadsheet."""
