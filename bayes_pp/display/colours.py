"""One colour for each source of an answer, from Okabe and Ito's colour-blind-safe set."""

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#888888"

SOURCES = {"exact": INK, "gibbs": GREEN, "nuts": BLUE, "metropolis": ORANGE}
