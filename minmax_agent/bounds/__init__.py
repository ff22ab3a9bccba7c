"""The proofs: of action sequences, and of feedback policies on cells."""
