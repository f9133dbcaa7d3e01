"""A design, a family and a prior, on the standardised scale where every engine works."""

from bayesreg.problem.blocks import Penalty
from bayesreg.problem.least_squares import LeastSquares
from bayesreg.problem.likelihood import Curvature
from bayesreg.problem.problem import Problem
from bayesreg.problem.scaling import Scaling, StandardRows
from bayesreg.problem.settings import Settings

__all__ = ["Curvature", "LeastSquares", "Penalty", "Problem", "Scaling", "Settings", "StandardRows"]
