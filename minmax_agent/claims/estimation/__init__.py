"""Claims proposed from a log alone. Nothing here is a proof."""
