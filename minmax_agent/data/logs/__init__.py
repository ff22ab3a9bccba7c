"""From any source's rows to transitions.

A reader makes a `Table`, whose `columns` have roles. `parsing` turns its `cells` into a `Log`, and
`unused` asks about the other columns. `ends` puts the rows in order, drops `filler`, settles how
each episode ended, and returns the arguments of a `Batch`.
"""
