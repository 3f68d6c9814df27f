"""One report, as text, JSON, Markdown or CSV; and the view of a single capture."""
