"""Noise laws: stated, built from other laws, or learned from data."""

from deconv_lab.measurement.laws.algebra import Correlated
from deconv_lab.measurement.laws.bars import Laplace, Normal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.formulas import (
    ExpPower,
    FromCharacteristic,
    Gamma,
    NoNoise,
    StudentT,
    SymmetricGamma,
    Uniform,
)
from deconv_lab.measurement.laws.sampled import FromSample

_OFFERED = (Normal, Laplace, Gamma, SymmetricGamma, ExpPower, StudentT, Uniform, NoNoise)
LAWS: dict[str, type[Noise]] = {law.__name__: law for law in (*_OFFERED, FromSample, FromCharacteristic, Correlated)}

__all__ = [
    "LAWS",
    "Correlated",
    "ExpPower",
    "FromCharacteristic",
    "FromSample",
    "Gamma",
    "Laplace",
    "NoNoise",
    "Noise",
    "Normal",
    "StudentT",
    "SymmetricGamma",
    "Uniform",
]
