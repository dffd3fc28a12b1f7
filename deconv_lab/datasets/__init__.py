"""Real data that ship with the package."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def nhanes() -> "pd.DataFrame":
    """Two days of diet and three blood-pressure readings, from the US survey NHANES 2017–2018.

    One row a person, with `age` (80 stands for 80 and over) and `sex`; `kcal`, `protein`, `carbohydrate`, `fat`,
    `sugars`, `fibre` (grams) and `cholesterol` (mg), each as `…_day1` and `…_day2`; and `systolic_1` to `systolic_3`
    and `diastolic_1` to `diastolic_3` (mmHg). Missing readings are NaN.

    The table has no survey weights, so results describe this sample, not the nation.

    Source: Centers for Disease Control and Prevention, National Center for Health Statistics: a US government work,
    free from the CDC, whose use here implies no endorsement. The figures are from the Python package `nhanes` 0.5.1.

    Examples
    --------
    >>> import deconv_lab as dl
    >>> dl.datasets.nhanes().filter(like="systolic").shape
    (7882, 3)
    """
    import pandas as pd

    return pd.read_csv(Path(__file__).with_name("nhanes.csv.gz"))
