"""The default priors of group-level terms, in units of sd(y) or of the link.

An sd is that of the change in the linear predictor over one sd of its column. A smooth's is that
of its curved part, which has to be large for a curve with many turns, and so gets a heavy tail.
"""

from bayesreg.priors.lkj import LKJ
from bayesreg.priors.scales import HalfCauchy, HalfNormal

GROUP_SD = HalfNormal(2.5)
SMOOTH_SD = HalfCauchy(1.0)
GROUP_CORRELATIONS = LKJ(2.0)
