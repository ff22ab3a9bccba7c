"""One-step models of a batch, and the roll-out that plays policies in them. No proofs."""
