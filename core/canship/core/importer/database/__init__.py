"""Database sources: reads an ERP's own database, with a profile's queries or the user's."""
