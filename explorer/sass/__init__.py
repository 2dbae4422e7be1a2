"""Instructions: their control codes, their text, and nvdisasm."""
