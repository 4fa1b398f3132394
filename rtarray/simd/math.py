"""Elementary functions on lanes, to about six digits. LLVM's own would run lane by lane."""

import math
from typing import Any

from rtarray.simd.cache import helper
from rtarray.simd.vector import imag, larger, nearest, octave, real, smaller, two_to

LN2 = math.log(2)


@helper
def exp(x: Any) -> Any:
    """Levels off at e**-80, which keeps subnormal numbers out of what follows."""
    x = smaller(larger(x, -80), 80)
    whole = nearest(x * (1 / LN2))
    r = x - whole * LN2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * two_to(whole)


@helper
def log(x: Any) -> Any:
    """Levels off at log(1e-36)."""
    x = larger(x, 1e-36)
    whole = octave(x * math.sqrt(2))
    mantissa = x * two_to(-whole)
    s = (mantissa - 1) / (mantissa + 1)
    square = s * s
    return whole * LN2 + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@helper
def angle(z: Any) -> Any:
    """The argument of a complex value (Abramowitz and Stegun, 4.4.47)."""
    x, y = abs(real(z)), abs(imag(z))
    t = smaller(x, y) / larger(larger(x, y), 1e-30)
    s = t * t
    a = t * (0.9998660 + s * (-0.3302995 + s * (0.1801410 + s * (-0.0851330 + s * 0.0208351))))
    a += (y > x) * (math.pi / 2 - 2 * a)
    a += (-real(z) > 0) * (math.pi - 2 * a)
    return a * (1 - 2 * (-imag(z) > 0))


@helper
def normal_tail(x: Any) -> Any:
    """The chance that a standard normal exceeds |x|, to 0.5% even far out (Bryc, 2002)."""
    x = abs(x)
    above = x * (x + 5.575192695) + 12.77436324
    below = x * (x * (x * math.sqrt(2 * math.pi) + 14.38718147) + 31.53531977) + 25.548726
    return exp(-0.5 * x * x) * above / below
