"""Files of networks: the Bayesian Interchange Format, and the formats of other tools."""
