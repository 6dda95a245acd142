"""Whether a posterior has a finite integral.

Each test follows a path out to infinity or to a bound, and takes a lower bound on the mass at each stage of
it. If that does not fall, the stages add up to infinity. Only the trend counts, so it does not matter how
far below the mode the path lies.
"""
