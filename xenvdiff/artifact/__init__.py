"""What a capture is, and how it is written and read. docs/format.md is the specification."""
