"""Images: from what a caller has to a small, upright JPEG that llama.cpp reads."""
