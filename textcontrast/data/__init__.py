"""Files and other sources, read into `Examples`."""
