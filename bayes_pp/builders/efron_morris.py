"""Hits in the first 45 at-bats of 1970, for 18 major-league players.

Efron and Morris (1975), "Data analysis using Stein's estimator and its generalizations", JASA 70, 311-319.
"""

import pandas as pd

AT_BATS = 45
HITS = pd.Series(
    [18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7],
    index=[
        *("Clemente", "Robinson", "Howard", "Johnstone", "Berry", "Spencer", "Kessinger", "Alvarado"),
        *("Santo", "Swoboda", "Unser", "Williams", "Scott", "Petrocelli", "Rodriguez", "Campaneris"),
        *("Munson", "Alvis"),
    ],
)
