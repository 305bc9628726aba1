"""Reading what the user asks: policies, payoffs, groups, scores and other tables of applicants.

The user's arguments come in, in any form that the manual allows. A `Question` goes out, whose
ledger holds them as checked arrays. Read `question.py` first, and then `arguments.py`.
"""
