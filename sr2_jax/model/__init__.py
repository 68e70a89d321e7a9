"""The methods, the one recurrence that runs them all, and halting."""
