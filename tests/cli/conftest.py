from tests.report.conftest import run

__all__ = ["run"]
