"""The next test cell: whom to approve at random, at what cost, and to what end."""
