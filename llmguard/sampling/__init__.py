"""What is stored: the sampler, the recorder and retention."""
