"""Settings of the judge's calibration."""

from llmguard.config.section import Section


class CalibrationSettings(Section):
    pass
