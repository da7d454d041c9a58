"""The live path: observe, check, sample, record, judge."""
