"""The ceiling on a batch's size, steered by how full memory is."""

from dataclasses import dataclass

from glyphgate.settings import Settings


@dataclass
class Governor:
    """Halves under pressure, doubles back to the usual size when calm, grows past it when free."""

    settings: Settings
    highest: int
    utilization: float = 0.0
    under_pressure: bool = False
    floor: float = 0.0
    """The share of memory that stays in use without any batch, where that has been measured."""
    _calm: int = 0

    def __post_init__(self) -> None:
        self.limit = self._usual = min(self.settings.batch_size, self.highest)

    @property
    def token_limit(self) -> int:
        return self.limit * self.settings.tokens_per_slot

    def is_pressure(self, utilization: float) -> bool:
        """Memory is over the mark, and batches hold enough of it that smaller ones would help."""
        high, room = self.settings.memory_high, 1 - self.floor
        return utilization > high and utilization - self.floor > room * high / 2

    def after_batch(self, utilization: float | None) -> None:
        """Without a reading the ceiling still recovers, but never grows past the usual size."""
        if utilization is not None:
            self.utilization, self.floor = utilization, min(self.floor, utilization)
            if self.is_pressure(utilization):
                self._lower(self.limit)
                return
        self.under_pressure = False
        recovering = self.limit < self._usual
        free = utilization is not None and utilization < self.settings.memory_low
        self._calm = self._calm + 1 if recovering or free else 0
        if self._calm < self.settings.calm_batches:
            return
        self._calm = 0
        if recovering:
            self.limit = min(self.limit * 2, self._usual)
        else:
            self.limit = min(self.limit + self.settings.batch_size_step, self.highest)

    def out_of_memory(self, batch_size: int) -> None:
        self._lower(min(self.limit, batch_size))

    def _lower(self, too_large: int) -> None:
        self.limit = max(1, too_large // 2)
        self.under_pressure = True
        self._calm = 0
