"""Supply as the ERP reports it: snapshots, and the goods movements between them."""
