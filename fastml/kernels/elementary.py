"""exp, log and their kin on vectors, by polynomials: the C library's are scalar calls.

Relative errors stay below 3 ε, and below 5 ε for tanh; the tests hold these bounds.
"""

import math
from collections.abc import Sequence

from llvmlite import ir
from numba import types

from fastml.kernels.compiler import inline
from fastml.kernels.primitives import Primitive, Site, Value, like_first, primitive
from fastml.kernels.vectors import Vector, by_dtype, clip, emit_intrinsic, fma, where

_LOG2_E = 1 / math.log(2)
_LN2 = math.log(2)
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
_LN2_HEAD, _LN2_TAIL = 0.693359375, -2.1219444005469058277e-4


def _polynomial(coefficients: Sequence[float], single_terms: int) -> Primitive:
    """Horner's rule, lowest power first; float32 needs only the first `single_terms`."""

    @primitive(like_first)
    def evaluate(site: Site, x: Value) -> Value:
        used = coefficients[:single_terms] if site.result.dtype == types.float32 else coefficients
        result, *rest = (x.type([value] * x.type.count) for value in reversed(used))
        for coefficient in rest:
            result = emit_intrinsic(site.builder, "fmuladd", result, x, coefficient)
        return result

    return evaluate


_expm1_over_x = _polynomial([1 / math.factorial(n + 1) for n in range(13)], 6)  # |x| ≤ ln 2 / 2
_atanh_over_x = _polynomial([1 / (2 * n + 1) for n in range(16)], 7)  # of x², for |x| ≤ 1/3


def _bits(site: Site, x: Value) -> tuple[Value, Value]:
    """x as integers, and the width of its fraction field in every lane."""
    width = site.result.dtype.bitwidth
    integers = ir.VectorType(ir.IntType(width), x.type.count)
    return site.builder.bitcast(x, integers), integers([23 if width == 32 else 52] * x.type.count)


@primitive(like_first)
def _fraction_to_exponent(site: Site, x: Value) -> Value:
    return site.builder.bitcast(site.builder.shl(*_bits(site, x)), x.type)


@primitive(like_first)
def _exponent_field(site: Site, x: Value) -> Value:
    return site.builder.sitofp(site.builder.lshr(*_bits(site, x)), x.type)


@inline
def _in_range(x: Vector) -> Vector:
    """At its ends, exp is 0 and infinity."""
    return clip(x, by_dtype(x, -88.0, -709.0), by_dtype(x, 89.0, 710.0))


@inline
def _exp_parts(x: Vector) -> tuple[Vector, Vector, Vector]:
    """(2ⁿ, r, q) with exp(x) = 2ⁿ(1 + rq), for x in range."""
    # Adding this rounds to a whole number, and leaves n + bias in the lowest bits.
    rounder = by_dtype(x, 2.0**23 + 127, 2.0**52 + 1023)
    shifted = fma(x, _LOG2_E, rounder)
    n = shifted - rounder
    rest = fma(n, -_LN2_TAIL, fma(n, -_LN2_HEAD, x))
    return _fraction_to_exponent(shifted), rest, _expm1_over_x(rest)


@inline
def exp(x: Vector) -> Vector:
    power, rest, ratio = _exp_parts(_in_range(x))
    return power * fma(rest, ratio, 1.0)


@inline
def sigmoid(x: Vector) -> Vector:
    power, rest, ratio = _exp_parts(_in_range(-x))
    return 1.0 / fma(power, fma(rest, ratio, 1.0), 1.0)


@inline
def tanh(x: Vector) -> Vector:
    power, rest, ratio = _exp_parts(clip(x + x, -40.0, 40.0))
    expm1 = fma(power * rest, ratio, power - 1.0)
    return expm1 / (expm1 + 2.0)


@inline
def log1p(x: Vector) -> Vector:
    """log(1 + x) for 0 ≤ x ≤ 1."""
    s = x / (x + 2.0)
    return (s + s) * _atanh_over_x(s * s)


@inline
def log(x: Vector) -> Vector:
    """For positive normal x. Just below 1 the error is absolute, not relative. Zero is finite."""
    bias = by_dtype(x, 127.0, 1023.0)
    n = clip(_exponent_field(x) - bias, -bias, bias - 1.0)
    inverse_power = _fraction_to_exponent((bias + by_dtype(x, 2.0**23, 2.0**52)) - n)
    return fma(n, _LN2, log1p(fma(x, inverse_power, -1.0)))


@inline
def flush(x: Vector) -> Vector:
    """Zero what is nearly denormal: on many CPUs such numbers slow every later operation."""
    # Of a plain choice LLVM would make a masked store, which is slow on AMD's CPUs.
    return x - where(abs(x) < by_dtype(x, 1e-30, 1e-290), x, 0.0)
