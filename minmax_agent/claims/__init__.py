"""What the user claims of the system, its check against the data, and what it implies."""
