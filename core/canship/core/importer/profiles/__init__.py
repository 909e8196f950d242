"""Import profiles: data files that say what the headers and values of ERP exports mean."""
