"""`./dev bench`: zipperd against its peers, and against itself. docs/reference/performance.md has the method."""
