"""Settings, batches, the step and the loop."""
