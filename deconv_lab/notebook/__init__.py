"""The live parts: the cell magic, the panel and the rate explorer."""
