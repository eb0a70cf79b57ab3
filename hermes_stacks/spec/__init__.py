"""What a stack may say. No I/O."""
