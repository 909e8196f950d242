"""Text and HTML reports. Commands import these modules lazily."""
