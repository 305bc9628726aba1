"""From a specification to draws: by NUTS, or by the fast path."""
