"""File import and export. Layers: profiles, formats, parsing, validation, sources, pipeline."""
