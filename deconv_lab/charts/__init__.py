"""What each picture shows, as plain data. The panel draws it with bqplot, and `plot` and the report with matplotlib.

Curves are sampled between a fit's round `limits` and the readings are binned, so that no chart holds a single row.
"""

from deconv_lab.charts.catalogue import view, views
from deconv_lab.charts.marks import Chart, View

__all__ = ["Chart", "View", "view", "views"]
