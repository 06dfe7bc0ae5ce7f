"""A device's side of packs: fetching one, and replaying it into a delivery. It is sent to devices with the helper."""
