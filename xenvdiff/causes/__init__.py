"""One file per cause, the list of them, and the step that weighs them."""
