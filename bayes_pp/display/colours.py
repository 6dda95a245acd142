"""One colour for each source of an answer, from Okabe and Ito's colour-blind-safe set."""

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
INK = "#222222"
GREY = "#888888"

SOURCES = {"exact": INK, "gibbs": GREEN, "nuts": BLUE, "metropolis": ORANGE}
