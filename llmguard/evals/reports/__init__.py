"""An outcome for people and for CI. `words` and `tables` say it once; each other module is one format."""
