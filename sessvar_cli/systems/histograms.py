"""Multi-region histograms, the paper's second baseline."""

from sessvar_cli.arrays import Array, Arrays
from sessvar_cli.models import mrh
from sessvar_cli.models.statistics import sum_by_owner
from sessvar_cli.systems.background import OnStatistics


class Histograms(OnStatistics):
    fields = ("region_counts",)

    def enroll(self, samples: Arrays, owner: Array) -> Array:
        return mrh.histograms(sum_by_owner(samples["region_counts"], owner))

    prepare = enroll

    def compare(self, models: Array, probes: Array) -> Array:
        return mrh.similarity(models, probes)
