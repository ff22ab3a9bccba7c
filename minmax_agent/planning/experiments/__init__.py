"""What to log next. All of it proposes, and nothing here proves."""
