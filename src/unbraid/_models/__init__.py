"""Models: presets, their files, the GGUF header, and the settings for a device."""
