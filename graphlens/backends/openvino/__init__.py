"""OpenVINO, which always optimises a model."""
