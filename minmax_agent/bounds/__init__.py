"""The user's constants, their check, and the bounds on a given action sequence."""
