from tests.support.importing import importer

__all__ = ["importer"]
