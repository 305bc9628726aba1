"""Answers for another table of applicants, such as next quarter's."""
