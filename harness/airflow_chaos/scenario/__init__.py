"""The files that users write, as frozen typed models."""
