"""How far the judge can be trusted."""
