"""Links calls into conversations, and measures each conversation as a whole."""
