"""From a posterior to each row's influence on an answer, and its totals. No PyMC is used."""
