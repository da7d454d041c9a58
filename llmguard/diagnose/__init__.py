"""What `llmguard doctor` and `llmguard status` find out and say."""
